#include "heatsink/routing/cluster/cluster_topology.h"

#include <glog/logging.h>

#include <algorithm>
#include <bitset>
#include <utility>
#include <variant>

#include "heatsink/backend/completion.h"
#include "heatsink/backend/connection/connection.h"
#include "heatsink/base/reserved.h"
#include "heatsink/base/time.h"
#include "heatsink/routing/cluster/cluster_view.h"

namespace heatsink::routing {

ClusterTopology::ClusterTopology(net::Loop& loop, const config::Config& config, Observer& observer)
    : Topology(loop, config, {.redirects = true, .relays_messages = true}, observer),
      router_(loop.clock(), *this, observer),
      resume_router_(loop, [this] { router_.resume(); }),
      watch_(loop, config, [this] { follow_cluster(); }) {
  adopt_servers();
}

void ClusterTopology::reconfigure(const config::Config& config) {
  watch_.configure(config);
  config_ = config;
  if (adopt_servers()) observer_.on_servers_changed(Change::kNewConnections);
}

void ClusterTopology::shut_down() {
  router_.stop();
  Topology::shut_down();
}

std::vector<backend::Target> ClusterTopology::targets() const {
  std::vector<backend::Target> all;
  for (const ClusterView::Node& node : watch_.view().nodes) {
    if (node.holds_keys())
      all.emplace_back(config_, "", node.address).is_vacant = node.slots.empty();
  }
  if (all.empty())
    all.emplace_back(config_, "cluster", net::Address()).obstacle = watch_.obstacle();
  return all;
}

std::vector<net::Address> ClusterTopology::replicas_of(const Shard& shard) const {
  const std::vector<ClusterView::Node>& nodes = watch_.view().nodes;
  const auto master =
      std::ranges::find(nodes, shard.primary().target().address, &ClusterView::Node::address);
  std::vector<net::Address> all;
  for (const ClusterView::Node& node : nodes) {
    if (master != nodes.end() && !node.master && node.master_id == master->id)
      all.push_back(node.address);
  }
  return all;
}

void ClusterTopology::follow_cluster() {
  const ClusterView& view = watch_.view();
  const bool changed = adopt_servers();
  // A slot that no one claims is on its way, and its last owner, or any node, can say where to.
  for (ShardId& owner : owners_) {
    if (find_shard(owner) == nullptr) owner = shards().front().id();
  }

  const bool is_new = !std::exchange(located_, true) || changed;
  for (const ClusterView::Node& node : view.nodes) {
    const Shard* shard = shard_with(node.address);
    for (const auto& [first, last] : node.slots) {
      for (size_t slot = first; slot <= last; ++slot) move_slot(static_cast<Slot>(slot), *shard);
    }
  }
  LOG_IF(INFO, changed && view.has_slots())
      << "the cluster has " << shards().size() << " masters, at epoch " << view.epoch;
  if (is_new) observer_.on_servers_changed(Change::kNewShards);
  cut_off_failed_nodes();
}

void ClusterTopology::move_slot(Slot slot, const Shard& shard) {
  if (std::exchange(owners_[index_of(slot)], shard.id()) == shard.id()) return;
  importers_.erase(slot);
  ++moves_[index_of(slot)];
  observer_.on_keys_moved(index_of(slot));
}

// A node that hands over in good order answers MOVED. A frozen one would hold up its slots'
// requests, and leave its subscribers silent.
void ClusterTopology::cut_off_failed_nodes() {
  const std::vector<net::Address> known = std::exchange(failed_nodes_, {});
  for (const ClusterView::Node& node : watch_.view().nodes) {
    if (!node.failed) continue;
    failed_nodes_.push_back(node.address);
    for (const auto& server : retired_) {
      if (server->target().address == node.address)
        server->cut_off("the cluster has failed it over");
    }
    const Shard* shard = shard_with(node.address);
    if (shard != nullptr && std::ranges::count(known, node.address) == 0)
      shard->primary().cut_off("the cluster says that it has failed");
  }
}

const Shard* ClusterTopology::shard_with(const net::Address& address) const {
  for (const Shard& shard : shards()) {
    if (shard.primary().target().address == address) return &shard;
  }
  return nullptr;
}

Nodes::Named ClusterTopology::find_node(std::string_view endpoint,
                                        const backend::Server& sender) const {
  const auto [node, is_ambiguous] = watch_.view().find(endpoint, sender.target().address);
  return {node != nullptr ? shard_with(node->address) : nullptr, is_ambiguous};
}

std::optional<Place> ClusterTopology::place_of_prefix(std::string_view prefix, int /*db*/) const {
  return tag_of(prefix) == prefix ? std::nullopt : std::optional<Place>(slot_of(prefix));
}

std::vector<std::string> ClusterTopology::names_on(const Shard& shard, std::string_view prefix,
                                                   size_t most) const {
  std::vector<std::string> names;
  // A resharding takes slots from the lowest up, so the highest are the least likely to be moving.
  for (size_t slot = kSlotCount; slot-- > 0 && names.size() < most;) {
    if (owners_[slot] == shard.id()) names.push_back(name_in(static_cast<Slot>(slot), prefix));
  }
  return names;
}

std::string ClusterTopology::channel_of(size_t group) const {
  return name_in(static_cast<Slot>(group), kSlotChannel);
}

uint64_t ClusterTopology::moves_of(Place place) const {
  const Slot* slot = std::get_if<Slot>(&place);
  return slot != nullptr ? moves_[index_of(*slot)] : 0;
}

// While a slot migrates, a node refuses a request for several of its keys unless it has them all.
bool ClusterTopology::can_be_overtaken(const command::Call& call) const {
  if (call.key_count() < 2 || !call.splits()) return call.key_count() > 1;
  std::bitset<kSlotCount> seen;
  for (size_t i = 0; i < call.key_count(); ++i) {
    const size_t slot = index_of(slot_of(call.key(i)));
    if (seen[slot]) return true;
    seen[slot] = true;
  }
  return false;
}

bool ClusterTopology::has_imported_writes(const Shard& shard) const {
  return std::ranges::any_of(importers_, [&](const auto& importer) {
    return importer.second == shard.primary().target().address;
  });
}

void ClusterTopology::send(Parcel parcel, const resp::Lane& lane, Links* links,
                           backend::Completion done) {
  if (std::holds_alternative<ShardId>(parcel.place))
    return Topology::send(std::move(parcel), lane, links, std::move(done));
  router_.send(std::move(parcel), lane, links, std::move(done));
}

[[gnu::flatten]] void ClusterTopology::send_to_slot(Slot slot, const Shard& owner,
                                                    const command::Call& call,
                                                    std::string_view kept, const resp::Lane& lane,
                                                    backend::Completion&& done) {
  if (!router_.is_clear(slot, owner)) [[unlikely]]
    return Topology::send_to_slot(slot, owner, call, kept, lane, std::move(done));
  send_as_it_is(owner, call, lane,
                router_.begin_hop(slot, owner, call, kept, lane, std::move(done)));
}

void ClusterTopology::send_to(const Shard& shard, const Parcel& parcel, const resp::Lane& lane,
                              Links* links, bool asking, backend::Completion done) {
  backend::Connection& to_node = connection(shard, lane, links);
  preload_scripts(parcel, to_node);
  if (asking) {
    if (parcel.writes) importers_[std::get<Slot>(parcel.place)] = shard.primary().target().address;
    to_node.send(backend::ignore_reply()).append("*1\r\n$6\r\nASKING\r\n");
  }
  transmit(parcel, to_node, links, std::move(done));
}

void ClusterTopology::resume_router_soon() { resume_router_.start_after(Millis(5)); }

}  // namespace heatsink::routing
