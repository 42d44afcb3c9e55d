#pragma once

#include <span>

#include "heatsink/backend/waiter.h"
#include "heatsink/base/pool.h"

namespace heatsink::routing {

// Collects the replies to several requests and gives its waiter one: the first error among them, or
// else what merge() makes of them. Made with `new`; it deletes itself then.
class Gather : public Pooled {
 public:
  class Part final : public backend::Waiter {
   public:
    explicit Part(Gather& whole) : whole_(&whole) {}
    void on_reply(const resp::Reply& reply) override;

    std::string_view reply() const { return reply_.view(); }
    bool unanswered() const { return unanswered_; }

   private:
    Gather* whole_;
    SharedBytes reply_;
    bool unanswered_ = false;
  };

  Gather(size_t part_count, backend::Waiter& waiter)
      : waiter_(waiter), parts_(part_count, Part(*this)), missing_(part_count) {}
  Gather(const Gather&) = delete;
  Gather& operator=(const Gather&) = delete;
  virtual ~Gather() = default;

  // Each part must be given a reply.
  Part& part(size_t i) { return parts_[i]; }

 protected:
  // The result is empty if the replies aren't of the shape that the command has.
  virtual SharedBytes merge(std::span<const Part> parts) = 0;

 private:
  void finish();

  backend::Waiter& waiter_;
  PoolVector<Part> parts_;
  size_t missing_;
};

// Adds integers up.
class SumGather final : public Gather {
  using Gather::Gather;
  SharedBytes merge(std::span<const Part> parts) override;
};

// Answers as the first part did.
class AgreeGather final : public Gather {
  using Gather::Gather;
  SharedBytes merge(std::span<const Part> parts) override;
};

}  // namespace heatsink::routing
