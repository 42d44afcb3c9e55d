#include "heatsink/proxy/data_path.h"

#include "heatsink/proxy/remote_commands.h"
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
  routing::forward({context.shards, access.lane}, access.call, fill);
  return fill;
}

ReplySlot& await_reply(Client& client, const hot::Decision& decision, const hot::Access& access) {
  const resp::Request& request = access.call.request();
  const bool writes = access.call.spec().changes_keys();
  if (!writes && !decision.sampled) return client.await(request);
  auto& slot = client.await<WatchedSlot>(request, client.context().cache, decision);
  if (writes) begin_write(client, access, slot.written_keys());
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

hot::Access access_of(Client& client, const command::Call& call) {
  const Session& session = client.session();
  return {call,
          session.lane,
          client.context().ticket,
          client.id(),
          client.replies().oldest_unanswered(),
          session.links ? hot::Via::kPrivate : hot::Via::kShared};
}

void begin_write(Client& client, const hot::Access& access, hot::WrittenKeys& keys) {
  client.history().first_write = std::min(client.history().first_write, access.ticket);
  client.context().cache.begin_write(access, keys, client.context().loop.now());
}

Outcome serve_data(Client& client, const command::Call& call) {
  if (client.is_gone() && call.spec().only_reads()) return Outcome::kTaken;
  Context& context = client.context();
  const hot::Access access = access_of(client, call);
  const std::string_view refusal = routing::refusal(context.shards, call, access.lane.db);
  if (!refusal.empty()) return client.answer(refusal);

  const hot::Decision decision =
      call.key_count() > 0 ? context.cache.look_up(access, context.loop.now()) : hot::Decision();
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
      send_remote(context, client.path(), call, await_reply(client, decision, access));
      break;
    case Action::kWait: return Outcome::kAfterReplies;
  }
  return Outcome::kTaken;
}

}  // namespace heatsink::proxy
