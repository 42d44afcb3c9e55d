#include "heatsink/routing/topology/topology.h"

#include <algorithm>
#include <bitset>
#include <memory>

namespace heatsink::routing {

Topology::Topology(net::Loop& loop, config::Config config, Traits traits, Observer& observer)
    : loop_(loop),
      observer_(observer),
      config_(std::move(config)),
      traits_(traits),
      replace_moved_(loop, [this] {
        if (adopt_servers()) observer_.on_servers_changed(Change::kNewConnections);
      }) {}

void Topology::shut_down() {
  is_shut_down_ = true;
  replicas_.cut_off("heatsink is shutting down");
  for (const backend::Servers* servers : {&servers_, &retired_}) {
    for (const auto& server : *servers) server->cut_off("heatsink is shutting down");
  }
}

bool Topology::adopt_servers() {
  std::vector<backend::Target> wanted = targets();
  for (backend::Target& target : wanted) {
    target.holds_data = true;
    target.tracks_changes = config_.tracking && config_.caches_coherently();
  }
  backend::Servers gone = backend::keep_or_replace(servers_, wanted, loop_, observer_);
  const bool has_changed = !gone.empty() || servers_.size() != shards_.size();
  if (has_changed) {
    ++generation_;
    renew_shards();
    for (auto& server : gone) retired_.emplace_back(std::move(server))->retire();
  }
  adopt_replicas();
  return has_changed;
}

// A shard goes by its server's name, so it keeps its id when that name gets another server. What is
// known of its replicas holds only if it keeps its server too.
void Topology::renew_shards() {
  const std::vector<Shard> before = std::exchange(shards_, {});
  std::map<std::string_view, const Shard*> by_name;
  std::bitset<kIdPlaces> taken;
  for (const Shard& shard : before) {
    by_name[shard.primary().target().name] = &shard;
    taken[static_cast<size_t>(shard.id()) % kIdPlaces] = true;
  }
  for (const auto& server : servers_) {
    const Shard* old = by_name[server->target().name];
    while (taken[next_id_ % kIdPlaces]) ++next_id_;
    const ShardId id = old != nullptr ? old->id() : static_cast<ShardId>(next_id_++);
    positions_[static_cast<size_t>(id) % kIdPlaces] = shards_.size();
    shards_.push_back(old != nullptr && &old->primary() == server.get() ? *old
                                                                        : Shard(id, *server));
  }
  is_one_server_ = shards_.size() == 1 && !traits_.redirects;
}

void Topology::adopt_replicas() {
  const bool are_used = config_.reads_from_replicas();
  replicas_.adopt(shards_, Millis(config_.max_replica_lag_ms), [&](const Shard& shard) {
    std::vector<backend::Target> all;
    if (!are_used) return all;
    for (const net::Address& address : replicas_of(shard)) {
      backend::Target& target = all.emplace_back(config_, "", address);
      target.kind = "replica";
      target.needs_readonly = traits_.redirects;
    }
    return all;
  });
}

void Topology::sweep(bool anything_is_cached, Time last_client_input) {
  std::erase_if(retired_, [](const auto& server) { return server->is_idle(); });
  for (const auto& server : servers_) server->sweep(anything_is_cached, last_client_input);
  replicas_.sweep(last_client_input);
}

bool Topology::has(const backend::Server& server) const {
  return std::ranges::count(servers_, &server, &std::unique_ptr<backend::Server>::get) > 0;
}

const Shard& Topology::first_healthy() const {
  const auto healthy =
      std::ranges::find_if(shards_, [](const Shard& shard) { return !shard.primary().is_down(); });
  return healthy == shards_.end() ? shards_.front() : *healthy;
}

[[gnu::noinline]] void Topology::send_as_parcel(Place place, const command::Call& call,
                                                const resp::Lane& lane, Links* links,
                                                backend::Completion done) {
  send(Parcel::of(place, call), lane, links, std::move(done));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a cluster keeps the parcel.
void Topology::send(Parcel parcel, const resp::Lane& lane, Links* links, backend::Completion done) {
  backend::Connection& to_shard = connection(shard_at(parcel.place), lane, links);
  preload_scripts(parcel, to_shard);
  transmit(parcel, to_shard, links, std::move(done));
}

void Topology::preload_scripts(const Parcel& parcel, backend::Connection& connection) {
  for (const Parcel::Extent sha : parcel.scripts)
    scripts_.preload(connection, sha.in(parcel.bytes.view()));
}

void Topology::transmit(const Parcel& parcel, backend::Connection& connection, Links* links,
                        backend::Completion done) {
  if (links != nullptr) links->before_request(connection);
  connection.send(std::move(done), parcel.replies_before_last).append(parcel.bytes);
  if (parcel.runs_script) connection.fence(parcel.inner_fences);
}

}  // namespace heatsink::routing
