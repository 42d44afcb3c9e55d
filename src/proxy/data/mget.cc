// How DataPath serves an MGET that isn't cached whole. Each hot key is looked up as an MGET of its
// own, and the cold keys go to Redis together. Under linearizable consistency its values must be of
// one moment, so instead all its keys go in one MGET with those of other clients.

#include <array>
#include <bitset>
#include <optional>
#include <string_view>

#include "heatsink/backend/completion.h"
#include "heatsink/base/pool.h"
#include "heatsink/command/call.h"
#include "heatsink/hot/access.h"
#include "heatsink/hot/decision.h"
#include "heatsink/proxy/data/caller.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/resp/owned_request.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/split.h"

namespace heatsink::proxy {
namespace {

// Calls `use` with the access that an MGET of just these arguments would be.
template <typename Args, typename Use>
void as_own_request(const hot::HotCache& cache, const hot::Access& whole, const Args& args,
                    Use use) {
  const resp::OwnedRequest owned(args);
  const resp::Request request = owned.get();
  const command::Call call(whole.call.spec(), request);
  use(whole.part(call, cache.hash_key(call.key(0))));
}

}  // namespace

// Keys that all share a hash tag were put together on purpose, and are read together.
bool DataPath::may_go_key_by_key(const hot::Access& access) const {
  const command::Call& call = access.call;
  if (call.spec().name != "mget" || access.via != hot::Via::kShared || !config_.split_mget)
    return false;
  // An ACL's selectors may allow each key and yet refuse them together, so Redis must see them all.
  if (access.lane.login() && !cache_.policies().of(call, access.lane.db()).linearizable)
    return false;
  const std::string_view tag = backends_.tag_of(call.key(0));
  for (size_t i = 1; i < call.key_count(); ++i) {
    if (backends_.tag_of(call.key(i)) != tag) return true;
  }
  return false;
}

[[gnu::noinline]] void DataPath::serve_key_by_key(Caller& caller, const hot::Access& access,
                                                  const Observation* seen) {
  const command::Call& call = access.call;
  const std::optional<PoolVector<uint32_t>> found = cache_.find_hot_keys(access, clock_.now());
  if (!found) return wait(caller, access);
  const PoolVector<uint32_t>& hot_keys = *found;
  if (!hot_keys.empty() && cache_.policies().of(call, access.lane.db()).linearizable)
    return share_mget(caller, access, hot_keys, seen);
  backend::Completion done = caller.await(access.ticket, call.request().bytes.size());
  if (hot_keys.empty()) return send_cold_keys(caller, access, seen, std::move(done));

  // Each hot key is a part, and the cold ones together are the last.
  const std::string_view name = call.request().args[0];
  routing::PartNumbers part_of_key(call.key_count(), hot_keys.size());
  for (size_t part = 0; part < hot_keys.size(); ++part) part_of_key[hot_keys[part]] = part;
  PoolVector<std::string_view> cold{name};
  for (size_t i = 0; i < call.key_count(); ++i) {
    if (part_of_key[i] == hot_keys.size()) cold.push_back(call.key(i));
  }

  const auto hits = make_pooled<ReplyCounter::Hits>();
  // With cold keys, it is their reply that takes the time.
  routing::Gather parts = routing::gather_values(
      replies_.follow_hits(hits,
                           count_if_observed(cold.size() > 1 ? nullptr : seen, std::move(done))),
      std::move(part_of_key), config_.max_built_reply_bytes());
  for (const uint32_t key : hot_keys) {
    as_own_request(cache_, access, std::array{name, call.key(key)}, [&](const hot::Access& one) {
      const hot::Decision decision = look_up(one);
      if (decision.then_wait) caller.hold();
      hits->mget_keys += decision.spares_redis() ? 1 : 0;
      complete(caller, one, decision, nullptr, parts.part());
    });
  }
  if (cold.size() > 1)
    as_own_request(cache_, access, cold, [&](const hot::Access& rest) {
      send_cold_keys(caller, rest, seen, parts.part());
    });
  hits->requests = hits->mget_keys == call.key_count() ? 1 : 0;
}

void DataPath::share_mget(Caller& caller, const hot::Access& access,
                          std::span<const uint32_t> hot_keys, const Observation* seen) {
  const command::Call& call = access.call;
  // A shard that is down must fail no MGET that has no key there.
  std::bitset<1024> shards;
  for (size_t i = 0; i < call.key_count(); ++i)
    shards[static_cast<size_t>(backends_.shard_of(call.key(i), access.lane.db())) % shards.size()] =
        true;
  const SharedReads::Id id = SharedReads::id_of(std::hash<decltype(shards)>()(shards), access.lane);
  const bool may_join =
      access.oldest_unanswered == hot::kNoTicket && !cache_.policies().has_limits() &&
      (seen == nullptr || !seen->is_costly()) && shared_reads_.has_room_for_mget(id, call);
  const bool is_spared = may_join && SharedReads::is_gathering(shared_reads_.find(id));

  const auto hits = make_pooled<ReplyCounter::Hits>();
  hits->mget_keys = is_spared ? hot_keys.size() : 0;
  for (const uint32_t key : hot_keys) {
    as_own_request(cache_, access, std::array{call.request().args[0], call.key(key)},
                   [&](hot::Access one) {
                     one.via = hot::Via::kSharedRead;
                     const hot::Decision decision = look_up(one);
                     if (decision.sampled)
                       cache_.note_sender(decision.command->id, caller.sender(),
                                          one.call.request().bytes.size());
                     if (decision.command != nullptr)
                       hits->commands.push_back(decision.command->id);
                   });
  }
  backend::Completion done =
      replies_.follow_hits(hits, caller.await(access.ticket, call.request().bytes.size()));
  if (!may_join) return send_cold_keys(caller, access, seen, std::move(done));
  if (redirects_ && backends_.can_be_overtaken(call)) caller.key_guard_.note_sent(access);
  caller.shared_ = {id, access.ticket};
  shared_reads_.join_mget(id, access, hot_keys, count_if_observed(seen, std::move(done)));
}

void DataPath::send_cold_keys(Caller& caller, const hot::Access& access, const Observation* seen,
                              backend::Completion done) {
  using enum hot::Decision::Action;
  complete(caller, access, {cache_.allow(access, clock_.now()) ? kForward : kThrottle}, seen,
           std::move(done));
}

}  // namespace heatsink::proxy
