#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/owned_request.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/fanout/batch.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/replica_read.h"
#include "heatsink/routing/topology/shard.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::routing {

// What a request takes in place of its lane's shared connections, if anything.
struct Detour {
  Links* links = nullptr;
  Batch* batch = nullptr;  // The request is part of a transaction, which is sent later.
};

// How one client's requests reach the shards. All routing goes through it, so a command is split
// and merged the same way on shared connections, on private ones and inside a transaction.
struct Path {
  Topology& topology;
  const resp::Lane& lane;
  Detour detour = {};
  // Set for a read that may go to replicas. It is the preferred replica's id or, with no
  // preference, any id.
  std::optional<ShardId> replica = {};

  // Sends a call that isn't split.
  void send(Place place, const command::Call& call, backend::Completion done) const {
    if (detour.batch != nullptr) [[unlikely]]
      return detour.batch->add(place, call, std::move(done));
    if (replica) [[unlikely]]
      return read_from_replica(topology, place, *replica, call, lane, std::move(done));
    topology.send(place, call, lane, detour.links, std::move(done));
  }
  // Sends the same command with other arguments.
  void send(Place place, const command::Spec& spec, std::span<const std::string_view> args,
            backend::Completion done) const {
    const resp::OwnedRequest owned(args);
    const resp::Request request = owned.get();
    send(place, command::Call(spec, request), std::move(done));
  }

  // The place for a command that could run anywhere.
  Place any_place(ShardId preferred) const {
    return detour.batch != nullptr ? detour.batch->home(preferred) : preferred;
  }
  // The place of a call whose keys are all in one.
  Place place_of(const command::Call& call) const {
    return call.key_count() > 0 ? topology.place_of(call.key(0), lane.db())
                                : any_place(topology.home_of(lane.db()));
  }
};

}  // namespace heatsink::routing
