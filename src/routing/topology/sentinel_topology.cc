#include "heatsink/routing/topology/sentinel_topology.h"

namespace heatsink::routing {

SentinelTopology::SentinelTopology(net::Loop& loop, const config::Config& config,
                                   Observer& observer)
    : FixedTopology(loop, config, observer, WithoutServers()),
      sentinels_(loop, config, [this](bool about_masters) {
        about_masters ? follow_sentinels() : adopt_replicas();
      }) {
  adopt_servers();
}

std::vector<backend::Target> SentinelTopology::targets() const {
  std::vector<backend::Target> all;
  for (const config::Backend& backend : config_.backends) {
    const SentinelWatch::Master& master = sentinels_.master(backend.name);
    backend::Target& target = all.emplace_back(config_, backend.name, master.address);
    target.obstacle = master.obstacle;
    target.must_be_master = true;
  }
  return all;
}

std::vector<net::Address> SentinelTopology::replicas_of(const Shard& shard) const {
  return sentinels_.master(config_.backends[position_of(shard.id())].name).replicas;
}

void SentinelTopology::follow_sentinels() {
  located_ = located_ || sentinels_.has_answers();
  const size_t first_demoted = retired_.size();
  adopt_servers();
  observer_.on_servers_changed(Change::kNewConnections);
  // A demoted master may go on taking writes for seconds, only to lose them.
  for (size_t i = first_demoted; i < retired_.size(); ++i)
    retired_[i]->cut_off("it is no longer the master");
}

}  // namespace heatsink::routing
