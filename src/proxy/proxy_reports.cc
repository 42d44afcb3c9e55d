// What Proxy tells of itself: to the stats thread, and in INFO.

#include <algorithm>

#include "heatsink/base/text.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/commands/presentation.h"
#include "heatsink/proxy/proxy.h"
#include "heatsink/routing/topology/shard.h"

namespace heatsink::proxy {

void Proxy::describe(report::Snapshot& snapshot) {
  snapshot.config = config_for_stats_;
  snapshot.placement = placement_;
  snapshot.proxy = counters_;
  snapshot.proxy.redirects = topology_->redirects_followed();
  snapshot.proxy.overflows[report::Overflow::kScripts] = topology_->scripts().dropped();
  snapshot.fleet = fleet_ ? fleet_->status() : nullptr;
  snapshot.backends.resize(topology_->shards().size());
  for (const routing::Shard& shard : topology_->shards()) {
    report::BackendStatus& status = snapshot.backends[topology_->position_of(shard.id())];
    shard.primary().read_status(status);
    data_.leases().read_status(shard.id(), status);
    status.slow_lane_waiting = data_.waiting_for(shard.id());
    for (const routing::Replica* replica : shard.replicas())
      status.replicas.push_back(replica->status());
  }
  snapshot.loads = data_.loads().rows();
  snapshot.proxy.overflows[report::Overflow::kHotKeys] = data_.loads().dropped();
  snapshot.loads_left_out = data_.loads().rows_left_out();
  const Meter& meter = data_.requests().meter;
  snapshot.parties = std::make_shared<report::PartyRows>(meter.party_rows());
  snapshot.proxy.overflows[report::Overflow::kSenders] = meter.parties_dropped();
  snapshot.quotas = clients_.quota_status();
  snapshot.stampedes = data_.cache().stampedes().found();
  snapshot.misses_waiting = clients_.misses_waiting();
  snapshot.reload_error = reload_error_;
  describe_commands(snapshot.commands);
  snapshot.slow_requests = data_.requests().slow_log.entries();
  snapshot.last_throttled = data_.requests().last_throttled();
  snapshot.is_located = topology_->is_located();
  snapshot.is_shutting_down = is_stopping_;
}

void Proxy::describe_commands(std::vector<report::CommandStatus>& commands) {
  commands.clear();
  for (size_t i = 0; i < catalog_.counted().size(); ++i) {
    if (counters_.calls_of[i] == 0 && counters_.errors_of[i] == 0) continue;
    const command::Spec* spec = catalog_.counted()[i];
    commands.push_back({spec != nullptr ? printable(spec->name) : "other", counters_.calls_of[i],
                        counters_.errors_of[i], data_.requests().latency_of(i)});
  }
}

report::Requester Proxy::identify(uint64_t client_id) const {
  Client* client = clients_.find(client_id);
  if (client == nullptr) return {client_id};
  return {client_id, *client->sender().name, printable(client->address()),
          client->lane().login() ? printable(client->user()) : ""};
}

void Proxy::edit_info(std::string& text, bool with_section) {
  present_info(config_, text);
  if (!with_section) return;
  const report::CacheCounters cache = data_.cache().counters();
  const uint64_t down = std::ranges::count_if(
      topology_->shards(), [](const routing::Shard& shard) { return shard.primary().is_down(); });
  text += text.empty() ? "" : "\r\n";
  text += "# Heatsink\r\nheatsink_version:" HEATSINK_VERSION "\r\n";
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, uint64_t>>{
           {"clients", counters_.clients},
           {"backends", topology_->shards().size()},
           {"backends_down", down},
           {"requests", counters_.requests},
           {"hits", counters_.hits},
           {"hot_commands", cache.hot_commands},
           {"cache_entries", cache.entries},
           {"cache_bytes", cache.bytes}}) {
    text += concat({"heatsink_", name, ":", std::to_string(value), "\r\n"});
  }
}

}  // namespace heatsink::proxy
