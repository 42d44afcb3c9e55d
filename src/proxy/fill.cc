#include "heatsink/proxy/fill.h"

#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/routing/forward.h"

namespace heatsink::proxy {
namespace {

// Longer than any reply is kept, and short enough not to overflow a Time.
constexpr int64_t kLongestLifetimeMs = int64_t{7} * 24 * 3600 * 1000;

}  // namespace

Fill& Fill::launch(Context& context, const hot::Decision& decision, const hot::Access& access) {
  Fill& fill = *new Fill(context);
  if (decision.command->policy.coherent) fill.watch_keys(*decision.command, access.lane);
  context.cache.launch(decision, access, fill, context.loop.now());
  routing::forward({context.shards, access.lane}, access.call, fill);
  return fill;
}

// It is the PTTL that is tracked, and it goes first. So either its answer still holds when the
// command runs, or an invalidation is on its way.
void Fill::watch_keys(const hot::HotCommand& command, resp::Lane lane) {
  lifetimes_.reserve(command.keys.size());
  for (const std::string& key : command.keys) {
    backend::Server& server = context_.shards[context_.shards.shard_of(key, lane.db)];
    backend::Connection& shared = server.connection(lane);
    if (server.changes().track_next(shared) == backend::ChangeFeed::Coverage::kNotYet) {
      unwatched = true;
      return;
    }
    ++replies_due_;
    net::OutputQueue& out = shared.send(lifetimes_.emplace_back(*this));
    out.append("*2\r\n$4\r\nPTTL\r\n");
    resp::append_bulk(out, key);
  }
}

void Fill::Lifetime::on_reply(const resp::Reply& reply) {
  // Counted from when it was asked. If Redis won't say, the key may be ending now.
  const int64_t left_ms = reply.bytes.front() == ':' ? resp::number_in(reply.bytes) : 0;
  if (left_ms >= 0) {
    fill->keys_expire =
        std::min(fill->keys_expire, fill->sent + Millis(std::min(left_ms, kLongestLifetimeMs)));
  }
  fill->count_reply();
}

void Fill::count_reply() {
  if (--replies_due_ == 0) delete this;
}

void Fill::on_reply(const resp::Reply& received) {
  unwatched |= replies_due_ > 1;  // A slot has moved, so it ran on another node than its PTTL.
  const SharedBytes bytes = received.keep();
  resp::Reply reply{bytes.view(), &bytes, received.unanswered};
  const SharedBytes stale = context_.cache.land(*this, reply, context_.loop.now());
  if (stale) reply = resp::Reply::of(stale);
  while (!waiters_.empty()) waiters_.pop().on_reply(reply);
  count_reply();
}

[[gnu::noinline]] void serve_from_cache(Context& context, const hot::Decision& decision,
                                        const hot::Access& access, backend::Waiter& waiter) {
  using enum hot::Decision::Action;
  if (decision.action == kJoin) return static_cast<Fill*>(decision.flight)->add_waiter(waiter);
  if (decision.action == kFill) return Fill::launch(context, decision, access).add_waiter(waiter);
  waiter.on_reply(resp::Reply::of(*decision.reply));
  if (decision.action == kHitAndRenew) Fill::launch(context, decision, access);
}

}  // namespace heatsink::proxy
