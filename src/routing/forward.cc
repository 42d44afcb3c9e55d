#include "heatsink/routing/forward.h"

#include "heatsink/routing/split.h"

namespace heatsink::routing {
namespace {

class FirstAnswer final : public Pooled {
 public:
  class Part final : public backend::Waiter {
   public:
    explicit Part(FirstAnswer& whole) : whole_(&whole) {}
    void on_reply(const resp::Reply& reply) override { whole_->on_part(reply); }

   private:
    FirstAnswer* whole_;
  };

  FirstAnswer(size_t part_count, backend::Waiter& waiter)
      : waiter_(&waiter), parts_(part_count, Part(*this)), missing_(part_count) {}

  Part& part(size_t i) { return parts_[i]; }

 private:
  void on_part(const resp::Reply& reply) {
    --missing_;
    if (waiter_ != nullptr && (!reply.unanswered || missing_ == 0)) {
      std::exchange(waiter_, nullptr)->on_reply(reply);
    }
    if (missing_ == 0) delete this;
  }

  backend::Waiter* waiter_;
  PoolVector<Part> parts_;
  size_t missing_;
};

}  // namespace

void forward(const Shards& shards, const command::Call& call, resp::Lane lane,
             backend::Waiter& waiter) {
  size_t shard = 0;
  if (shards.size() > 1 && call.key_count() > 0) {
    if (call.key_count() > 1 && call.spec().splits()) {
      send_split(shards, call, lane, waiter);
      return;
    }
    shard = shards.shard_of(call.key(0));
  }
  shards[shard].connection(lane).send(waiter).append(call.request().bytes);
}

void ask_any(const Shards& shards, std::string_view request, backend::Waiter& waiter) {
  auto* answer = new FirstAnswer(shards.size(), waiter);
  for (size_t shard = 0; shard < shards.size(); ++shard) {
    shards[shard].control().send(answer->part(shard)).append(request);
  }
}

}  // namespace heatsink::routing
