#include "heatsink/proxy/data_path.h"

#include "heatsink/routing/forward.h"

namespace heatsink::proxy {
namespace {

using Action = hot::Decision::Action;

// A reply that the cache must hear of: a write's, a sample's, or both.
class WatchedSlot final : public ReplySlot {
 public:
  WatchedSlot(hot::HotCache& cache, const hot::Decision& decision)
      : cache_(cache),
        command_id_(decision.sampled ? decision.command->id : 0),
        sampled_at_(decision.sampled ? Clock::now() : Time()) {}

  hot::WrittenKeys& written_keys() { return written_keys_; }

  void on_reply(const resp::Reply& reply) override {
    cache_.end_write(written_keys_);
    if (sampled_at_ != Time()) {
      cache_.on_sample(command_id_, Clock::now() - sampled_at_, reply.bytes.size());
    }
    ReplySlot::on_reply(reply);
  }

 private:
  hot::HotCache& cache_;
  hot::WrittenKeys written_keys_;
  uint64_t command_id_;
  Time sampled_at_;
};

// One request to Redis on behalf of all who wait for it. It belongs to no client, so it doesn't
// matter if the one that caused it leaves.
class Fill final : public hot::Flight, public backend::Waiter, public Pooled {
 public:
  explicit Fill(Context& context) : context_(context) {}

  void add_waiter(backend::Waiter& waiter) { waiters_.push(waiter); }

  void on_reply(const resp::Reply& received) override {
    const SharedBytes bytes = received.keep();
    const resp::Reply reply{bytes.view(), &bytes, received.unanswered};
    context_.cache.land(*this, reply, context_.loop.now());
    while (!waiters_.empty()) waiters_.pop().on_reply(reply);
    delete this;
  }

 private:
  Context& context_;
  backend::WaiterQueue waiters_;
};

Fill& launch(Context& context, const hot::Decision& decision, const hot::Access& access) {
  Fill& fill = *new Fill(context);
  context.cache.launch(decision, access, fill, context.loop.now());
  routing::forward(context.shards, access.call, access.lane, fill);
  return fill;
}

ReplySlot& await_reply(Client& client, const hot::Decision& decision, const hot::Access& access) {
  const resp::Request& request = access.call.request();
  const bool writes = access.call.spec().changes_keys();
  if (!writes && !decision.sampled) return client.await(request);
  Context& context = client.context();
  auto& slot = client.await<WatchedSlot>(request, context.cache, decision);
  if (writes) context.cache.begin_write(access, slot.written_keys(), context.loop.now());
  return slot;
}

void answer_hit(Client& client, const hot::Decision& decision) {
  const Time start = decision.sampled ? Clock::now() : Time();
  client.replies().answer(resp::Reply::of(*decision.reply));
  if (decision.sampled) {
    client.context().cache.on_sample(decision.command->id, Clock::now() - start,
                                     decision.reply->size());
  }
}

}  // namespace

void serve_data(Client& client, const command::Call& call) {
  Context& context = client.context();
  const resp::Lane lane = client.session().lane;
  if (client.is_gone() && !call.spec().changes_keys()) return;
  if (!routing::can_forward(context.shards, call)) {
    client.answer(routing::kCrossShardError);
    return;
  }
  if (call.key_count() == 0) {
    routing::forward(context.shards, call, lane, client.await(call.request()));
    return;
  }

  const hot::Access access{call, lane, context.ticket, client.id(),
                           client.replies().oldest_unanswered()};
  const hot::Decision decision = context.cache.look_up(access, context.loop.now());
  switch (decision.action) {
    case Action::kHitAndRenew: launch(context, decision, access); [[fallthrough]];
    case Action::kHit: answer_hit(client, decision); break;
    case Action::kJoin:
      static_cast<Fill*>(decision.flight)->add_waiter(await_reply(client, decision, access));
      break;
    case Action::kFill:
      launch(context, decision, access).add_waiter(await_reply(client, decision, access));
      break;
    case Action::kForward:
      routing::forward(context.shards, call, lane, await_reply(client, decision, access));
      break;
  }
}

}  // namespace heatsink::proxy
