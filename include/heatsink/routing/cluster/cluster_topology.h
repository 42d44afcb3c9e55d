#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/backend/connection/target.h"
#include "heatsink/backend/server/server.h"
#include "heatsink/command/call.h"
#include "heatsink/config/config.h"
#include "heatsink/net/address.h"
#include "heatsink/net/loop.h"
#include "heatsink/resp/lane.h"
#include "heatsink/routing/cluster/cluster_watch.h"
#include "heatsink/routing/cluster/slot.h"
#include "heatsink/routing/cluster/slot_router.h"
#include "heatsink/routing/topology/parcel.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/shard.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::routing {

// A Redis Cluster. Each master is a shard, and a key's place is its hash slot.
class ClusterTopology final : public Topology, private Nodes {
 public:
  ClusterTopology(net::Loop& loop, const config::Config& config, Observer& observer);

  void reconfigure(const config::Config& config) override;
  void shut_down() override;

  Place place_of_channel(std::string_view channel) const override { return slot_of(channel); }
  std::optional<Place> place_of_prefix(std::string_view prefix, int db) const override;
  std::vector<std::string> names_on(const Shard& shard, std::string_view prefix,
                                    size_t most) const override;

  void send(Parcel parcel, const resp::Lane& lane, Links* links, backend::Completion done) override;

  void send_to_slot(Slot slot, const Shard& owner, const command::Call& call, std::string_view kept,
                    const resp::Lane& lane, backend::Completion&& done) override;
  std::optional<size_t> group_of(std::string_view key) const override {
    return index_of(slot_of(key));
  }
  std::string channel_of(size_t group) const override;
  uint64_t moves_of(Place place) const override;
  bool can_be_overtaken(const command::Call& call) const override;
  bool has_imported_writes(const Shard& shard) const override;
  backend::Completion hide_redirect(backend::Completion done) override {
    return router_.hide_redirect(std::move(done));
  }
  uint64_t redirects_followed() const override { return router_.redirects(); }

 private:
  std::vector<backend::Target> targets() const override;
  std::vector<net::Address> replicas_of(const Shard& shard) const override;
  Place find_place(std::string_view key, int /*db*/) const override { return slot_of(key); }

  const Shard& owner_of(Slot slot) const override {
    router_.prefetch(slot);  // Both tables are too large to stay in the processor's cache.
    return shard_at(owners_[index_of(slot)]);
  }
  Named find_node(std::string_view endpoint, const backend::Server& sender) const override;
  uint64_t generation() const override { return Topology::generation(); }
  void send_to(const Shard& shard, const Parcel& parcel, const resp::Lane& lane, Links* links,
               bool asking, backend::Completion done) override;
  void move_slot(Slot slot, const Shard& shard) override;
  void doubt_view() override { watch_.hurry(); }
  void resume_router_soon() override;

  void follow_cluster();
  void cut_off_failed_nodes();
  const Shard* shard_with(const net::Address& address) const;

  std::vector<ShardId> owners_ = std::vector<ShardId>(kSlotCount);
  std::vector<uint64_t> moves_ = std::vector<uint64_t>(kSlotCount);
  // Where an ASK has led a write. That is remembered until the slot moves.
  std::map<Slot, net::Address> importers_;
  std::vector<net::Address> failed_nodes_;
  SlotRouter router_;
  net::Event resume_router_;
  ClusterWatch watch_;
};

}  // namespace heatsink::routing
