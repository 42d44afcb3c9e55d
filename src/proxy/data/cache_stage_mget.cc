// How CacheStage serves an MGET that isn't cached whole. Each hot key is looked up as an MGET of
// its own, and the cold keys go to Redis together. Under linearizable consistency its values must
// be of one moment, so it stays whole, and CombineStage puts its keys with those of other clients.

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
  use(whole.part(call, cache.hash_key(call.key(0))));
}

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
  const command::Call& call = request.call();
  std::optional<PoolVector<uint32_t>> hot_keys =
      cache.find_hot_keys(request.access, requests_.clock.now());
  if (!hot_keys) {
    wait(request);
    return false;
  }
  if (request.seen() != nullptr) requests_.count(request, true);
  if (hot_keys->empty()) return requests_.forward_if(requests_.is_within_limit(request), request);
  if (!cache.policies().of(call, request.db).linearizable) {
    split(request, *hot_keys);
    return false;
  }
  for (const uint32_t key : *hot_keys) {
    as_part(cache, request.access, std::array{call.request().args[0], call.key(key)},
            [&](hot::Access one) {
              one.via = hot::Via::kSharedRead;
              const hot::Decision decision = look_up(one);
              note_hot(decision, one, *request.caller);
              if (decision.command != nullptr)
                request.more().hot_commands.push_back(decision.command->id);
            });
  }
  request.more().hot_keys = std::move(*hot_keys);
  return true;
}

[[gnu::noinline]] void CacheStage::split(Request& whole, std::span<const uint32_t> hot_keys) {
  const command::Call& call = whole.call();
  Caller& caller = *whole.caller;
  // Each hot key is a part, and the cold ones together are the last.
  const std::string_view name = call.request().args[0];
  routing::PartNumbers part_of_key(call.key_count(), hot_keys.size());
  for (size_t part = 0; part < hot_keys.size(); ++part) part_of_key[hot_keys[part]] = part;
  PoolVector<std::string_view> cold{name};
  for (size_t i = 0; i < call.key_count(); ++i) {
    if (part_of_key[i] == hot_keys.size()) cold.push_back(call.key(i));
  }
  // The whole doesn't end while this lasts.
  routing::Gather parts = routing::gather_values(backend::Completion(whole), std::move(part_of_key),
                                                 requests_.config.max_built_reply_bytes());
  Request::Extras& extras = whole.more();
  for (const uint32_t key : hot_keys) {
    as_part(requests_.cache, whole.access, std::array{name, call.key(key)},
            [&](const hot::Access& one) {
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
  // It is the last part, so it may wait, and its client with it. It is what takes the time.
  as_part(requests_.cache, whole.access, cold, [&](const hot::Access& rest) {
    Request& part = requests_.start_part(rest);
    part.stand_in_for(whole);
    part.more().then.emplace(parts.part());
    if (requests_.forward_if(requests_.is_within_limit(part), part)) next_(part);
  });
}

}  // namespace heatsink::proxy
