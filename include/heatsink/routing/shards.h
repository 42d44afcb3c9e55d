#pragma once

#include <memory>
#include <vector>

#include "heatsink/backend/server.h"
#include "heatsink/routing/placement.h"

namespace heatsink::routing {

// The servers in use, and which of them each key lives on.
class Shards {
 public:
  Shards(net::Loop& loop, const config::Config& config, backend::Observer& observer);

  enum class Change : uint8_t { kNone, kNewConnections, kKeysMoved };
  // Unless keys move, every shard keeps its number. Throws Error, and changes nothing, if they
  // would and allow_rehash isn't set.
  Change reconfigure(config::Config config);

  size_t size() const { return servers_.size(); }
  backend::Server& operator[](size_t shard) const { return *servers_[shard]; }
  const Placement& placement() const { return placement_; }
  size_t shard_of(std::string_view key, int db) const { return placement_.shard_of(key, db); }
  // The first that isn't known to be down.
  size_t first_healthy() const;

  // Closes what is no longer needed. Not to be called from a reply.
  void sweep(bool anything_is_cached);

 private:
  bool adopt_servers(const config::Config& config);

  net::Loop& loop_;
  backend::Observer& observer_;
  Placement placement_;
  std::vector<std::string> ring_names_;
  std::vector<std::unique_ptr<backend::Server>> servers_;
  std::vector<std::unique_ptr<backend::Server>> retired_;  // Until they have answered.
};

}  // namespace heatsink::routing
