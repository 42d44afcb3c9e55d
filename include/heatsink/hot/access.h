#pragma once

#include <cstdint>

#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/resp/lane.h"

namespace heatsink::hot {

// Numbers every request in the order that it was taken in, which on one lane is the order in which
// Redis runs it. The first is 1.
using Ticket = uint64_t;
constexpr Ticket kNoTicket = UINT64_MAX;

// How a request would reach Redis, which limits what it may be answered with.
enum class Via : uint8_t {
  kShared,       // On its lane's shared connection. It may use the cache.
  kSharedRead,   // Likewise, but it may only share a request that has yet to be sent.
  kTransaction,  // Likewise, as part of a transaction. It bypasses the cache.
  // Likewise, as the cold keys of an MGET. They must be fresh, so they bypass the cache.
  kColdPart,
  kReplica,  // To a replica, whose primary is lost and so can't fill the cache.
  kPrivate,
};

// A request for the backends, and who is making it.
struct Access {
  const command::Call& call;
  const resp::Lane& lane;
  Ticket ticket;
  uint64_t client_id;        // 0 for heatsink itself.
  Ticket oldest_unanswered;  // Of that client's requests; kNoTicket if there is none.
  uint64_t key_hash = 0;     // HotCache::hash_key() of its first key, or 0.
  Via via = Via::kShared;
  bool is_lone = false;  // Its client sent it by itself, and not in a pipeline.
  bool may_go_key_by_key = false;
  bool is_mget_key = false;  // It stands for one key of an MGET that names others too.
  bool may_wait = true;
  bool is_repeat = false;     // heatsink has run it before, and limit_qps has counted it then.
  bool would_queue = false;   // It would wait in the slow lane if it were sent to Redis.
  bool may_catch_up = false;  // Waiting for Redis's pending invalidations would lift `not_before`.
  // A reply that Redis was asked for before this ticket may lack a write by the client's script.
  Ticket not_before = 0;

  // This access for a copy of its call. The copy either has been looked up already or will be
  // looked up afresh.
  Access with(const command::Call& copy, const resp::Lane& on) const {
    Access same{copy, on, ticket, client_id, oldest_unanswered, key_hash, via};
    same.may_wait = may_wait;
    same.is_repeat = is_repeat;
    same.not_before = not_before;
    return same;
  }

  // The access for some of its keys, as a command of their own. That one can't be made to wait,
  // because the parts for the other keys may have been sent already.
  Access part(const command::Call& some, uint64_t first_key_hash) const {
    Access one = with(some, lane);
    one.key_hash = first_key_hash;
    one.may_wait = false;
    return one;
  }
};

// A request on its way to Redis whose reply may be stored. Whoever sends it keeps it alive until
// it has landed.
struct Flight {
  // Whoever sends the flight sets the next two.
  bool untracked = false;  // Redis won't report changes to its keys, so its reply isn't stored.
  Time keys_expire = Time::max();

  // Without a term its reply can serve only as a stale one, and no one may join it.
  bool has_term = false;
  uint64_t command_id = 0;
  uint64_t number = 0;
  Ticket ticket = 0;
  resp::Protocol protocol = resp::Protocol::kResp2;
  resp::Track track = resp::Track::kReads;
  Time sent;
};

}  // namespace heatsink::hot
