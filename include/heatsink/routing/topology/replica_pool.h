#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "heatsink/backend/connection/target.h"
#include "heatsink/base/time.h"
#include "heatsink/net/loop.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/replica.h"
#include "heatsink/routing/topology/shard.h"

namespace heatsink::routing {

// Owns the shards' replicas, and keeps checking each against its primary.
class ReplicaPool {
 public:
  explicit ReplicaPool(net::Loop& loop) : loop_(loop), timer_(loop, [this] { check(); }) {}

  // Gives each shard the replicas that `targets_of` names.
  void adopt(std::span<Shard> shards, Duration max_lag,
             const std::function<std::vector<backend::Target>(const Shard&)>& targets_of);
  // Not to be called from a reply.
  void sweep(Time last_client_input);
  void cut_off(const std::string& reason);
  // Returns null for a shard's own id, or that of a replica that has gone.
  Replica* find(ShardId id) const;

 private:
  void check();

  net::Loop& loop_;
  net::Event timer_;
  Duration period_{};            // Zero while the timer is off.
  uint32_t next_id_ = 1U << 31;  // Far from the shards' ids.
  std::map<ShardId, std::shared_ptr<WatchedPrimary>> primaries_;
  std::map<ShardId, std::unique_ptr<Replica>> replicas_;
  // Kept until they have answered what is in flight.
  std::vector<std::unique_ptr<Replica>> retired_;
};

}  // namespace heatsink::routing
