#include "heatsink/routing/topology/fixed_topology.h"

#include <algorithm>
#include <map>
#include <string>

#include "heatsink/base/error.h"
#include "heatsink/config/placement_change.h"

namespace heatsink::routing {
namespace {

// Cursors and keyless scripts go by a shard's position, so a shard keeps its predecessor's,
// whatever the order in the file. New shards go last.
void keep_positions(std::vector<config::Backend>& backends, const config::Placement& placement,
                    const config::PlacementChange& change) {
  std::map<std::string, size_t> positions;
  for (size_t shard = 0; shard < placement.shards.size(); ++shard) {
    for (const std::string& name : placement.shards[shard].names)
      positions[name] = change.predecessors[shard].value_or(SIZE_MAX);
  }
  std::ranges::stable_sort(
      backends, {}, [&](const config::Backend& backend) { return positions[backend.ring_name()]; });
}

}  // namespace

FixedTopology::FixedTopology(net::Loop& loop, const config::Config& config, Observer& observer)
    : FixedTopology(loop, config, observer, WithoutServers()) {
  located_ = true;
  adopt_servers();
}

void FixedTopology::reconfigure(const config::Config& config) {
  const config::Placement placement(config);
  const config::PlacementChange change(ring_.placement(), placement);
  const bool keys_move = change.moves_keys();
  if (keys_move && !config.allow_rehash) {
    throw Error(
        "this edit of backends, hash, distribution, hash_tag or rules would move keys between "
        "shards; set allow_rehash if that is meant, or keep a moved server's old name");
  }
  config::Config next = config;
  keep_positions(next.backends, placement, change);
  ring_ = Ring(next);
  config_ = std::move(next);
  on_reconfigured();
  if (adopt_servers() || keys_move)
    observer_.on_servers_changed(keys_move ? Change::kKeysMoved : Change::kNewConnections);
}

[[gnu::flatten]] Place FixedTopology::find_place(std::string_view key, int db) const {
  return id_at(ring_.shard_of(key, db));
}

std::vector<backend::Target> FixedTopology::targets() const {
  std::vector<backend::Target> all;
  all.reserve(ring_.placement().shards.size());
  for (const config::Placement::Shard& shard : ring_.placement().shards)
    all.emplace_back(config_, shard.backend.name, shard.backend.address);
  return all;
}

std::vector<net::Address> FixedTopology::replicas_of(const Shard& shard) const {
  return ring_.placement().shards[position_of(shard.id())].backend.replicas;
}

}  // namespace heatsink::routing
