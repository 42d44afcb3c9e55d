#pragma once

#include "heatsink/proxy/context.h"

namespace heatsink::proxy {

// One request to Redis on behalf of all who wait for it. It belongs to no client, so it doesn't
// matter if the one that caused it leaves. It deletes itself once it has all its replies.
class Fill final : public hot::Flight, public backend::Waiter, public Pooled {
 public:
  static Fill& launch(Context& context, const hot::Decision& decision, const hot::Access& access);

  void add_waiter(backend::Waiter& waiter) { waiters_.push(waiter); }

 private:
  // Hears how long one key has to live.
  struct Lifetime final : backend::Waiter {
    explicit Lifetime(Fill& owner) : fill(&owner) {}
    void on_reply(const resp::Reply& reply) override;

    Fill* fill;
  };

  explicit Fill(Context& context) : context_(context) {}

  void count_reply();
  void watch_keys(const hot::HotCommand& command, resp::Lane lane);
  void on_reply(const resp::Reply& received) override;

  Context& context_;
  backend::WaiterQueue waiters_;
  PoolVector<Lifetime> lifetimes_;
  size_t replies_due_ = 1;
};

// Does what the decision calls for, if it is a hit, a join or a fill. The waiter may be answered at
// once.
void serve_from_cache(Context& context, const hot::Decision& decision, const hot::Access& access,
                      backend::Waiter& waiter);

}  // namespace heatsink::proxy
