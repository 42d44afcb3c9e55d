#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "heatsink/backend/connection/target.h"
#include "heatsink/config/config.h"
#include "heatsink/net/loop.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/ring.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::routing {

// The servers that the conf file lists, with keys placed by a Ring.
class FixedTopology : public Topology {
 public:
  FixedTopology(net::Loop& loop, const config::Config& config, Observer& observer);

  void reconfigure(const config::Config& config) override;

  Place place_of_channel(std::string_view channel) const override {
    return id_at(ring_.by_hash(channel));
  }
  std::optional<Place> place_of_prefix(std::string_view prefix, int db) const override {
    const std::optional<size_t> position = ring_.shard_of_prefix(prefix, db);
    return position ? std::optional<Place>(id_at(*position)) : std::nullopt;
  }
  ShardId home_of(int db) const override { return id_at(ring_.home_of(db)); }
  bool treats_alike(int db, int other_db) const override {
    return ring_.treats_alike(db, other_db);
  }

 protected:
  // For a topology that finds the servers' addresses itself, and adopts them when it is ready.
  struct WithoutServers {};
  FixedTopology(net::Loop& loop, const config::Config& config, Observer& observer,
                WithoutServers /*tag*/)
      : Topology(loop, config, {}, observer), ring_(config) {}

  // The new settings are in force, and their servers are adopted next.
  virtual void on_reconfigured() {}

 private:
  std::vector<backend::Target> targets() const override;
  std::vector<net::Address> replicas_of(const Shard& shard) const override;
  Place find_place(std::string_view key, int db) const override;
  ShardId id_at(size_t position) const { return shards()[position].id(); }

  Ring ring_;
};

}  // namespace heatsink::routing
