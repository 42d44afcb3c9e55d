#include "heatsink/routing/fanout/routes.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <variant>

#include "heatsink/base/reserved.h"
#include "heatsink/command/spec.h"
#include "heatsink/routing/fanout/forward.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/keyspace.h"
#include "heatsink/routing/fanout/merges.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/shard.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::routing {
namespace {

// Subscribers listen on every shard. A channel keeps to one, so its messages keep their order.
Place place_of_message(const Path& path, const command::Call& call) {
  const Place place = path.topology.place_of_channel(call.request().args[1]);
  const Slot* slot = std::get_if<Slot>(&place);
  if (slot == nullptr) return path.any_place(std::get<ShardId>(place));
  if (call.spec().name == "spublish") return place;
  // Don't use the slot's owner: that can change between two messages.
  const std::span<const Shard> shards = path.topology.shards();
  return path.any_place(shards[static_cast<size_t>(*slot) % shards.size()].id());
}

// A subscriber listens on every shard, so the shards' counts must not be added up. In a cluster a
// shard channel is on one node only, and not even a transaction may answer without the others.
template <typename Merge>
void count_subscriptions(const Path& path, const command::Call& call, backend::Completion done,
                         Merge merge) {
  if (call.spec().name.ends_with("numsub") &&
      std::ranges::any_of(call.request().args,
                          [](std::string_view name) { return name.starts_with(kLeaseChannels); }))
    return std::move(done).answer({kReservedChannel});
  if (path.topology.traits().relays_messages && call.spec().name.starts_with("pubsub|shard"))
    return broadcast(path, call, std::move(done), merge, Tolerate::kShardsDown);
  survey(path, call, std::move(done), merge);
}

// The script cache changes as a request is sent, so that a pipeline sees the change. These two take
// it back if the reply shows that Redis did not make it.
backend::Completion remember_script(Topology& topology, std::string_view body,
                                    backend::Completion done) {
  // One server has no other to share its scripts with.
  if (topology.is_one_server() || !topology.scripts().remember(body)) return done;
  return [&topology, body = std::string(body),
          done = std::move(done)](const resp::Reply& reply) mutable {
    // Other errors may come from the script itself, which Redis then keeps.
    if (reply.bytes.starts_with("-NOPERM")) topology.scripts().forget(body);
    std::move(done).answer(reply);
  };
}

backend::Completion flush_scripts(Topology& topology, backend::Completion done) {
  return [&topology, bodies = topology.scripts().clear(),
          done = std::move(done)](const resp::Reply& reply) mutable {
    if (resp::is_error(reply.bytes) && !reply.withheld) {
      for (const std::string& body : bodies) topology.scripts().remember(body);
    }
    std::move(done).answer(reply);
  };
}

void preload_everywhere(const Path& path, std::span<const std::string_view> shas) {
  for (const Shard& shard : path.topology.shards()) {
    for (const std::string_view sha : shas)
      path.topology.scripts().preload(Topology::connection(shard, path.lane, path.detour.links),
                                      sha);
  }
}

}  // namespace

[[gnu::noinline]] void send_by_route(const Path& path, const command::Call& call,
                                     const OwnInfo& own_info, backend::Completion done) {
  using enum command::Route;
  Topology& topology = path.topology;
  const auto args = call.request().args;
  switch (call.spec().route) {
    case kAnyShard:
      return path.send(path.any_place(topology.first_healthy().id()), call, std::move(done));
    case kPublish:
      if (call.request().args[1].starts_with(kLeaseChannels))
        return std::move(done).answer({kReservedChannel});
      return path.send(place_of_message(path, call), call, std::move(done));
    case kAllShards:
      if (call.key_count() > 0) break;
      return broadcast(path, call, std::move(done), first_reply);
    case kAllShardsSum: return broadcast(path, call, std::move(done), sum_of_integers);
    case kAllShardsList: return broadcast(path, call, std::move(done), joined_lists);
    case kAllShardsUnion: return count_subscriptions(path, call, std::move(done), clients_channels);
    case kAllShardsHighest:
      return count_subscriptions(path, call, std::move(done), highest_integers);
    case kAllShardsLowest: return survey(path, call, std::move(done), lowest_integers);
    case kAllShardsReport: return report_on_shards(path, call, std::move(done));
    case kFunctionList: return survey(path, call, std::move(done), common_libraries);
    case kRole:
      return survey(path, call, std::move(done),
                    topology.is_one_server() ? first_reply : role_of_the_whole);
    case kRandomKey: return random_key(path, call, std::move(done));
    case kScan: return scan(path, call, std::move(done));
    case kConfigGet: return config_get(path, call, std::move(done));
    case kInfo: return info(path, call, own_info, std::move(done));
    case kEval: return forward(path, call, remember_script(topology, args[1], std::move(done)));
    case kScriptLoad:
      return broadcast(path, call, remember_script(topology, args[2], std::move(done)), first_reply,
                       Tolerate::kShardsDown);
    case kScriptExists:
      preload_everywhere(path, args.subspan(2));
      return broadcast(path, call, std::move(done), exists_on_all, Tolerate::kShardsDown);
    case kScriptFlush:
      return broadcast(path, call, flush_scripts(topology, std::move(done)), first_reply);
    default: break;
  }
  forward(path, call, std::move(done));
}

}  // namespace heatsink::routing
