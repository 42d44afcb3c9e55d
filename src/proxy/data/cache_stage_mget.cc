// How CacheStage serves an MGET that isn't cached whole. Each hot key is looked up as an MGET of
// its own. But Redis reads an MGET's keys at one moment, so those in one place are all answered
// from memory, or else all go to Redis together. If none is answered from memory, the MGET stays
// whole, and CombineStage puts its keys with those of other clients.

#include <map>

#include "heatsink/base/guard.h"
#include "heatsink/proxy/data/cache_stage.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/split.h"

namespace heatsink::proxy {
namespace {

// Calls `use` with the access that an MGET of just these arguments would be.
template <typename Args, typename Use>
void as_part(const hot::HotCache& cache, const hot::Access& whole, const Args& args, Use use) {
  const resp::OwnedRequest owned(args);
  const resp::Request request = owned.get();
  const command::Call call(whole.call.spec(), request);
  hot::Access part = whole.part(call, cache.hash_key(call.key(0)));
  part.is_mget_key = true;
  use(part);
}

template <typename Use>
void as_key(const hot::HotCache& cache, const hot::Access& whole, uint32_t key, Use use) {
  as_part(cache, whole, std::array{whole.call.request().args[0], whole.call.key(key)}, use);
}

// An MGET's keys in one place.
struct Group {
  uint32_t keys = 0;
  uint32_t hot = 0;
  uint32_t settled = 0;
};
using Groups = std::map<routing::Place, Group, std::less<>,
                        PoolAllocator<std::pair<const routing::Place, Group>>>;

}  // namespace

// Keys that all share a hash tag were put together on purpose, and are read together.
bool CacheStage::may_go_key_by_key(const hot::Access& access) const {
  const command::Call& call = access.call;
  if (call.spec().name != "mget" || access.via != hot::Via::kShared || !requests_.config.split_mget)
    return false;
  // An ACL's selectors may allow each key and yet refuse them together, so Redis must see them all.
  if (access.lane.login() && !requests_.cache.policies().of(call, access.lane.db()).linearizable)
    return false;
  const std::string_view tag = requests_.backends.topology.tag_of(call.key(0));
  for (size_t i = 1; i < call.key_count(); ++i) {
    if (requests_.backends.topology.tag_of(call.key(i)) != tag) return true;
  }
  return false;
}

[[gnu::noinline]] bool CacheStage::pass_key_by_key(Request& request) {
  hot::HotCache& cache = requests_.cache;
  std::optional<PoolVector<uint32_t>> hot_keys =
      cache.find_hot_keys(request.access, requests_.clock.now());
  if (!hot_keys) {
    wait(request);
    return false;
  }
  const PoolVector<uint32_t> apart =
      hot_keys->empty() ? PoolVector<uint32_t>() : choose_keys_apart(request, *hot_keys);
  if (request.seen() != nullptr)
    requests_.count(request, apart.size() < request.call().key_count());
  if (hot_keys->empty()) return requests_.forward_if(requests_.is_within_limit(request), request);
  if (!apart.empty()) {
    split(request, apart);
    return false;
  }
  request.more().hot_keys = std::move(*hot_keys);
  return true;
}

// Returns the hot keys that may be served one by one, and counts the others.
PoolVector<uint32_t> CacheStage::choose_keys_apart(Request& request,
                                                   const PoolVector<uint32_t>& hot_keys) {
  hot::HotCache& cache = requests_.cache;
  const command::Call& call = request.call();
  const hot::Policy policy = cache.policies().of(call, request.db);
  if (!policy.coherent) return hot_keys;
  const Time now = requests_.clock.now();
  Groups groups;
  PoolVector<Group*> group_of(call.key_count());
  for (size_t i = 0; i < group_of.size(); ++i) {
    group_of[i] = &groups[requests_.backends.topology.place_of(call.key(i), request.db)];
    ++group_of[i]->keys;
  }
  for (const uint32_t key : hot_keys) ++group_of[key]->hot;
  for (const uint32_t key : hot_keys) {
    Group& group = *group_of[key];
    if (policy.linearizable || group.hot < group.keys) continue;
    as_key(cache, request.access, key, [&](const hot::Access& one) {
      group.settled += group.keys == 1 || cache.has_settled_reply(one, now) ? 1 : 0;
    });
  }

  PoolVector<uint32_t> apart;
  for (const uint32_t key : hot_keys) {
    const Group& group = *group_of[key];
    if (group.settled == group.keys ||
        (!policy.linearizable && !guard_is_on("an MGET is atomic in each place"))) {
      apart.push_back(key);
      continue;
    }
    as_key(cache, request.access, key, [&](const hot::Access& one) {
      const hot::Decision decision = cache.count_with_others(one, group.hot == group.keys, now);
      note_hot(decision, one, *request.caller);
      if (decision.command != nullptr) request.more().hot_commands.push_back(decision.command->id);
      if (decision.action == hot::Decision::Action::kFill) renew(one, *decision.command, false);
    });
  }
  return apart;
}

[[gnu::noinline]] void CacheStage::split(Request& whole, std::span<const uint32_t> hot_keys) {
  const command::Call& call = whole.call();
  Caller& caller = *whole.caller;
  // Each of these keys is a part, and the others together are the last.
  routing::PartNumbers part_of_key(call.key_count(), hot_keys.size());
  for (size_t part = 0; part < hot_keys.size(); ++part) part_of_key[hot_keys[part]] = part;
  PoolVector<std::string_view> cold{call.request().args[0]};
  for (size_t i = 0; i < call.key_count(); ++i) {
    if (part_of_key[i] == hot_keys.size()) cold.push_back(call.key(i));
  }
  // The whole MGET doesn't end while this object lasts.
  routing::Gather parts = routing::gather_values(backend::Completion(whole), std::move(part_of_key),
                                                 requests_.config.max_built_reply_bytes());
  Request::Extras& extras = whole.more();
  for (const uint32_t key : hot_keys) {
    as_key(requests_.cache, whole.access, key, [&](const hot::Access& one) {
      const hot::Decision decision = look_up(one);
      if (decision.then_wait) caller.hold();
      extras.mget_key_hits += decision.spares_redis() ? 1 : 0;
      if (decision.action == hot::Decision::Action::kHit && !decision.sampled)
        return parts.part().answer(resp::Reply::of(*decision.reply));
      Request& part = requests_.start_part(one);
      part.decision = decision;
      part.more().then.emplace(parts.part());
      if (carry_out(part, caller)) next_(part);
    });
  }
  extras.hits = extras.mget_key_hits == call.key_count() ? 1 : 0;
  if (cold.size() == 1) return;
  // The cold keys are the last part, so they may wait, and the client with them. They are also what
  // takes Redis's time.
  as_part(requests_.cache, whole.access, cold, [&](const hot::Access& rest) {
    Request& part = requests_.start_part(rest);
    part.stand_in_for(whole);
    part.more().then.emplace(parts.part());
    if (requests_.forward_if(requests_.is_within_limit(part), part)) next_(part);
  });
}

}  // namespace heatsink::proxy
