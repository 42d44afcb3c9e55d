#include "heatsink/proxy/request/fill.h"

#include <string>

#include "heatsink/base/shared_bytes.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::proxy {
namespace {

// Longer than any reply is kept, and short enough not to overflow a Time.
constexpr int64_t kLongestLifetimeMs = int64_t{7} * 24 * 3600 * 1000;

}  // namespace

void Fill::launch(const hot::Decision& decision, const hot::Access& access, Backends& backends) {
  // Launch first: that notes the time which a lifetime counts from, and on a user's lane the
  // lifetimes may come back at once.
  cache_.launch(decision, access, *this, clock_.now());
  if (!decision.command->policy.coherent) return;
  // It is the PTTL that Redis tracks, and it goes ahead of the command. So either the lifetime
  // still holds when the command runs, or an invalidation is on its way.
  const resp::Lane& lane = access.lane;
  for (const std::string& key : decision.command->keys) {
    untracked |= !backends.track(key, lane);
    ++lifetimes_due_;
    backends.ask_lifetime(key, lane, [self = shared_from_this()](const resp::Reply& reply) {
      self->on_lifetime(reply);
    });
  }
}

void Fill::on_lifetime(const resp::Reply& reply) {
  --lifetimes_due_;
  // The lifetime counts from when it was asked for. If Redis won't give it, the key may be expiring
  // now.
  const int64_t left_ms = reply.bytes.front() == ':' ? resp::number_in(reply.bytes) : 0;
  if (left_ms >= 0)
    keys_expire = std::min(keys_expire, sent + Millis(std::min(left_ms, kLongestLifetimeMs)));
}

void Fill::land(const resp::Reply& reply) {
  // The read may have run on another server than a PTTL, or on another connection.
  if (lifetimes_due_ > 0) {
    untracked = true;
    keys_expire = sent;
  }
  cache_.land(*this, reply, clock_.now());
}

}  // namespace heatsink::proxy
