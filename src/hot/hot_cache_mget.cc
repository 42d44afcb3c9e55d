// How HotCache picks the keys of an MGET that it serves one by one.

#include "heatsink/base/guard.h"
#include "heatsink/hot/hot_cache.h"

namespace heatsink::hot {
namespace {

// An MGET's values are copied together at once, so one that names a large key often must not have
// them all from memory.
constexpr size_t kMaxBytesByKey = size_t{8} << 20;

}  // namespace

// Whether an MGET's key, which is counted as this candidate, is worth a look_up() of its own.
bool HotCache::may_serve_apart(const Candidate& part, Time now) const {
  if (!part.hot)
    return (in_fleet_ && part.fleet_id == 0) ||
           part.total + part.elsewhere >= std::max(part.min_qps, policies_.lowest_min_qps());
  if (part.hot->admitted ||
      (part.hot->policy.linearizable && part.hot->may_be_shared() && may_share_))
    return true;
  // A hot key that isn't cached costs Redis least if it stays with the others.
  HkRecordMap::count_unsampled(*part.hot, now);
  return false;
}

// Behind the client's own read a key may need a fill, which its limit may not allow.
bool HotCache::keeps_mget_whole(const Candidate& key, const Policy& policy, const Access& access) {
  const bool is_limited = policy.is_limited && access.oldest_unanswered != kNoTicket;
  return key.hot && (is_limited || access.may_catch_up) &&
         hkc_map_.earliest_usable(*key.hot, access) > 0;
}

bool HotCache::has_settled_reply(const Access& access, Time now) {
  const Candidate* known = hks_map_.find(identify(access));
  if (known == nullptr || !known->hot || !known->hot->admitted || !known->hot->is(access))
    return false;
  return hkc_map_.has_settled_reply(*known->hot, access, now);
}

Decision HotCache::count_with_others(const Access& access, bool all_hot, Time now) {
  Access shared = access;
  shared.via = Via::kSharedRead;
  Decision decision = look_up(shared, now);
  if (decision.command == nullptr) return decision;
  HotCommand& command = *decision.command;
  command.goes_with_cold_keys = !all_hot;
  if (all_hot && command.is(access) && hkc_map_.needs_warming(command, access.lane, now))
    decision.action = Decision::Action::kFill;
  return decision;
}

PoolVector<uint64_t> HotCache::hash_and_prefetch(std::span<const std::string_view> keys,
                                                 uint64_t kind) const {
  PoolVector<uint64_t> key_hashes(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    key_hashes[i] = hash_key(keys[i]);
    hks_map_.prefetch(key_hashes[i] ^ kind);
  }
  return key_hashes;
}

[[gnu::flatten]] std::optional<PoolVector<uint32_t>> HotCache::find_hot_keys(const Access& access,
                                                                             Time now) {
  const int db = access.lane.db();
  PoolVector<uint32_t> found;
  std::optional<Policy> of_whole;
  size_t bytes = 0;
  const uint64_t kind = id_of(access.call.spec(), access.lane, true, 0);
  const std::span<const std::string_view> keys = access.call.request().args.subspan(1);
  const PoolVector<uint64_t> key_hashes = hash_and_prefetch(keys, kind);
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::string_view key = keys[i];
    const uint64_t key_hash = key_hashes[i];
    const uint64_t id = key_hash ^ kind;
    Candidate* known = hks_map_.find(id);
    if (known != nullptr && bytes < kMaxBytesByKey && may_serve_apart(*known, now)) {
      if (!of_whole) of_whole = policies_.of(access.call, db);
      const Policy own =
          policies_.has_rules() ? policies_.of(key, db, access.call.spec().name) : *of_whole;
      if (own.keeps_like(*of_whole) || !guard_is_on("an MGET is as strict as its strictest key")) {
        if (keeps_mget_whole(*known, own, access)) return std::nullopt;
        bytes += known->hot ? known->hot->reply_bytes : 0;
        found.push_back(i);
        continue;
      }
    }
    hks_map_.count(id, known,
                   [&] { return policies_.turns_hot_early(key, db, access.call.spec()); });
    if (!hkc_map_.empty() && guard_is_on("a cold key of an MGET is a read"))
      hkc_map_.note_forwarded(access, key_hash);
  }
  return found;
}

}  // namespace heatsink::hot
