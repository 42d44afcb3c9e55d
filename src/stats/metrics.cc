#include "heatsink/stats/metrics.h"

#include "heatsink/base/text.h"
#include "heatsink/stats/documents.h"
#include "heatsink/stats/exposition.h"

namespace heatsink::stats {
namespace {

constexpr size_t kHotCommandsInMetrics = 20;

void write_proxy(const Board& board, Exposition& out) {
  const report::Snapshot& now = board.snapshot();
  out.family("build_info", "Its version.").sample(1, label("version", HEATSINK_VERSION));
  out.family("uptime_seconds", "Stands still if the reactor does.")
      .sample(to_seconds(now.taken - now.started));
  out.family("requests_total", "Commands from clients.").sample(now.proxy.requests);
  out.family("errors_total", "Error replies.").sample(now.proxy.errors);
  out.family("protocol_errors_total", "Malformed requests.").sample(now.proxy.protocol_errors);
  out.family("throttled_total", "Refusals under limit_qps.").sample(now.proxy.throttled);
  out.family("ready", "Whether /readyz says so.").sample(why_not_ready(now).empty());
  out.family("lease_waits_total", "Times that a write, or its reply, waited for other instances.")
      .sample(now.proxy.lease_waits);
  out.family("stampedes_total", "Times that many clients rebuilt one key.")
      .sample(now.stampedes.times);
  out.family("wasted_rebuilds_total", "Their rebuilds, less one for each time.")
      .sample(now.stampedes.wasted_rebuilds);
  out.family("miss_waits_total", "Misses held under miss_wait_ms.").sample(now.proxy.miss_waits);
  out.family("miss_timeouts_total", "Keys that were not rebuilt within it.")
      .sample(now.proxy.miss_timeouts);
  out.family("old_values_total", "Held misses answered under stale_ms.")
      .sample(now.proxy.old_values);
  out.family("slow_lane_waits_total", "Times that a request waited for its turn.")
      .sample(now.proxy.slow_lane_waits);
  out.family("timed_requests_total", "Requests sent between TIME commands.")
      .sample(now.proxy.timed_requests);
  out.family("spare_reads_total", "Reads sent around a connection that was stuck behind a write.")
      .sample(now.proxy.spare_reads);
  out.family("clients", "Clients connected.").sample(now.proxy.clients);
  out.family("clients_accepted_total", "Connections accepted.").sample(now.proxy.clients_accepted);
  out.family("failed_logins_total", "Wrong users and passwords.").sample(now.proxy.failed_logins);
  out.family("redirects_total", "A cluster's MOVED, ASK and TRYAGAIN.").sample(now.proxy.redirects);
  out.family("topology_changes_total", "Times that backends were found or replaced.")
      .sample(now.proxy.topology_changes);
  out.family("reloads_total", "SIGHUPs, by outcome.")
      .sample(now.proxy.reloads, label("outcome", "applied"));
  out.sample(now.proxy.reloads_refused, label("outcome", "refused"));
  out.family("upkeep_seconds", "Steps of the election and the hand-over, for which clients wait.",
             "histogram")
      .sample(now.upkeep);
  out.family("overflows_total", "Times that a limit was reached.");
  const report::Overflows overflows = board.overflows();
  for (size_t i = 0; i < overflows.counts.size(); ++i)
    out.sample(overflows.counts[i], label("limit", report::kOverflowNames[i]));
  out.family("alerts", "Alerts that are active.");
  for (size_t kind = 0; kind < Alert::kKindNames.size(); ++kind) {
    out.sample(
        std::ranges::count_if(board.alerts().active(),
                              [kind](const auto& entry) { return entry.second.kind == kind; }),
        label("kind", Alert::kKindNames[kind]));
  }
}

void write_commands(const report::Snapshot& now, Exposition& out) {
  out.family("command_calls_total", "Requests from clients, by command.");
  for (const auto& command : now.commands)
    out.sample(command.calls, label("command", command.name));
  out.family("command_errors_total", "Error replies, by command.");
  for (const auto& command : now.commands)
    out.sample(command.errors, label("command", command.name));
  out.family("command_latency_seconds", "From look-up to reply, estimated from a sample.",
             "histogram");
  for (const auto& command : now.commands) {
    if (command.latency.buckets != report::Histogram().buckets)
      out.sample(command.latency, label("command", command.name));
  }
}

void write_cache(const report::Snapshot& now, Exposition& out) {
  out.family("hits_total", "Requests that the cache kept from Redis.").sample(now.proxy.hits);
  out.family("mget_key_hits_total", "Keys of MGETs answered from the cache.")
      .sample(now.proxy.mget_key_hits);
  out.family("cache_coalesced_total", "Hits that waited for another's fill.")
      .sample(now.cache.coalesced);
  out.family("cache_fills_total", "Requests sent to get a reply.").sample(now.cache.fills);
  out.family("cache_backup_reqs_total", "Requests sent to renew a reply.")
      .sample(now.cache.backup_reqs);
  out.family("cache_invalidations_total", "Replies and fills lost to a change.")
      .sample(now.cache.invalidations);
  out.family("cache_stale_replies_total", "Replies served under stale_ms.")
      .sample(now.cache.stale_replies);
  out.family("cache_entries", "Commands in the cache.").sample(now.cache.entries);
  out.family("cache_bytes", "Memory of their replies.").sample(now.cache.bytes);
  out.family("hot_commands", "Commands that are hot.").sample(now.cache.hot_commands);
  out.family("hot_latency_seconds", "From look-up to reply, of the sampled hot requests.",
             "histogram")
      .sample(now.cache.latency);
}

void write_replicas(const report::Snapshot& now, Exposition& out) {
  using Replica = report::ReplicaStatus;
  const auto each = [&](std::string_view name, std::string_view help, auto value) {
    out.family(name, help);
    for (const report::BackendStatus& backend : now.backends) {
      for (const Replica& replica : backend.replicas)
        out.sample(std::invoke(value, replica),
                   label("backend", backend.name) + ',' + label("replica", replica.address));
    }
  };
  each("replica_up", "Whether it answers and is in step with its primary, and so takes reads.",
       [](const Replica& replica) { return replica.state == Replica::State::kUp; });
  each("replica_requests_total", "Reads sent to it.", &Replica::requests);
  each("replica_in_flight", "Reads that it has yet to answer.", &Replica::in_flight);
  each("replica_reads_failed_over_total", "Reads that the primary answered after all.",
       &Replica::reads_failed_over);
}

void write_backends(const report::Snapshot& now, Exposition& out) {
  using Backend = report::BackendStatus;
  const auto each = [&](std::string_view name, std::string_view help, auto value,
                        std::string_view type = "") {
    out.family(name, help, type);
    for (const Backend& backend : now.backends)
      out.sample(std::invoke(value, backend), label("backend", backend.name));
  };
  each("backend_up", "0 until it first answers, and from a failure until it answers again.",
       [](const Backend& backend) { return backend.may_answer(); });
  each("backend_tracking", "Whether it reports outside writes.", &Backend::tracking);
  each("backend_lacks_tracking", "Whether it is in use, should report them, and doesn't.",
       &Backend::lacks_tracking);
  each("backend_instances", "Instances of heatsink in front of it, this one included.",
       &Backend::instances);
  each("backend_lacks_leases", "Whether the instances can't tell each other of writes there.",
       [](const Backend& backend) { return !backend.lease_error.empty(); });
  each("backend_requests_total", "Requests sent to it.", &Backend::requests);
  each("backend_in_flight", "Requests that it has yet to answer.", &Backend::in_flight);
  each("backend_slow_lane_waiting", "Requests that wait in heatsink for their turn.",
       &Backend::slow_lane_waiting);
  each("backend_unanswered_total", "Requests that failed for want of its reply.",
       &Backend::unanswered);
  each("backend_timeouts_total", "Connections closed for its silence.", &Backend::timeouts);
  each("backend_connections", "Connections open to it.", &Backend::connections);
  each("backend_private_connections", "Those lent to one client.", &Backend::lent);
  each("backend_connects_total", "Connections made to it.", &Backend::connects);
  each("backend_latency_seconds", "Round trips on its shared connections.", &Backend::latency,
       "histogram");
}

void write_vitals(const Board& board, Exposition& out) {
  const auto& backends = board.snapshot().backends;
  const auto each_error = [&](std::string_view name, std::string_view help, auto value) {
    out.family(name, help);
    for (const report::BackendStatus& backend : backends) {
      for (size_t i = 0; i < report::kWriteRefusals.size(); ++i)
        out.sample(value(backend, i), label("backend", backend.name) + ',' +
                                          label("error", report::kWriteRefusals[i]));
    }
  };
  each_error("backend_refuses_writes", "Whether it does so now, with this error.",
             [](const auto& backend, size_t i) {
               return backend.write_error.starts_with(report::kWriteRefusals[i]);
             });
  each_error("backend_write_refusals_total", "Times that it gave this error.",
             [](const auto& backend, size_t i) { return backend.write_refusals[i]; });

  using Memory = report::MemoryStatus;
  const auto each = [&](std::string_view name, std::string_view help, uint64_t Memory::*figure) {
    out.family(name, help);
    for (const report::BackendStatus& backend : backends) {
      if (backend.memory) out.sample((*backend.memory).*figure, label("backend", backend.name));
    }
  };
  each("backend_memory_used_bytes", "Its used_memory.", &Memory::used);
  each("backend_memory_max_bytes", "Its maxmemory, or 0.", &Memory::most);
  each("backend_evicted_keys_total", "Its evicted_keys.", &Memory::evicted_keys);
  out.family("backend_memory_full_in_seconds", "Only while it is filling, and will refuse writes.");
  for (const report::BackendStatus& backend : backends) {
    if (const auto forecast = board.memory_forecast(backend.name))
      out.sample(forecast->seconds_left, label("backend", backend.name));
  }
}

void write_hot_commands(const Board& board, Exposition& out) {
  // Each user has a row of its own, and two long commands may be shown alike. Those are summed.
  std::map<std::string, std::vector<const report::HotRow*>> series;
  for (const Listed* listed : board.hottest(SIZE_MAX)) {
    const report::Label& shown = *listed->row.label;
    const std::string labels =
        concat({label("cmd", shown.command), ",", label("key", shown.key), ",",
                label("db", std::to_string(shown.db)), ",", label("backend", shown.backend)});
    if (series.size() < kHotCommandsInMetrics || series.contains(labels))
      series[labels].push_back(&listed->row);
  }
  const auto sum = [](const auto& rows, auto value) {
    double total = 0;
    for (const report::HotRow* row : rows) total += std::invoke(value, *row);
    return total;
  };
  const auto each = [&](std::string_view name, std::string_view help, auto value) {
    out.family(name, help);
    for (const auto& [labels, rows] : series) out.sample(sum(rows, value), labels);
  };
  const auto each_ratio = [&](std::string_view name, std::string_view help,
                              double report::HotRow::*ratio) {
    out.family(name, help);
    for (const auto& [labels, rows] : series) {
      const double part =
          sum(rows, [ratio](const report::HotRow& row) { return row.qps() * row.*ratio; });
      out.sample(part > 0 ? part / sum(rows, &report::HotRow::qps) : 0, labels);
    }
  };
  each("hot_command_requests_per_second", "Of each of the 20 hottest commands.",
       &report::HotRow::qps);
  each("hot_command_bytes_per_second", "Its requests and replies.",
       &report::HotRow::bytes_per_second);
  each_ratio("hot_command_hit_ratio", "Its share that never reached Redis.",
             &report::HotRow::hit_rate);
  each_ratio("hot_command_error_ratio", "Its share that gets an error from a backend.",
             &report::HotRow::error_rate);
  each_ratio("hot_command_throttled_ratio", "Its share that limit_qps refuses.",
             &report::HotRow::throttled_rate);
  each("hot_command_busy_percent", "The share of its shard's time that it takes.",
       &report::HotRow::busy_percent);
  out.family("alert_requests_per_second", "The setting alert_qps.")
      .sample(board.snapshot().config->alert_qps);
  out.family("alert_busy_percent", "The setting alert_busy_percent.")
      .sample(board.snapshot().config->alert_busy_percent);
}

void write_loads(const report::Snapshot& now, bool of_kinds, Exposition& out) {
  std::map<std::string, report::Load> loads;  // Two long keys may be shown alike.
  for (const report::LoadRow& row : now.loads) {
    if (row.is_kind() != of_kinds) continue;
    const report::Label& shown = *row.label;
    const std::string subject =
        of_kinds ? label("kind", shown.command)
                 : concat({label("key", shown.key), ",", label("db", std::to_string(shown.db))});
    const std::string labels = concat({subject, ",", label("backend", shown.backend)});
    if (loads.size() < kHotCommandsInMetrics || loads.contains(labels)) loads[labels] += row.load;
  }
  const auto each = [&](std::string_view name, std::string_view help, auto value) {
    out.family(concat({of_kinds ? "hot_kind_" : "hot_key_", name}), help);
    for (const auto& [labels, load] : loads) out.sample(std::invoke(value, load), labels);
  };
  each("requests_per_second", "Of each of the 20 hottest.", &report::Load::requests);
  each("redis_requests_per_second", "Those that reach Redis.", &report::Load::sent);
  each("busy_percent", "The share of its shard's time that it takes.", &report::Load::busy_percent);
  each("bytes_per_second", "Its requests and replies.", &report::Load::bytes);
}

void write_fleet(const report::FleetStatus& fleet, Exposition& out) {
  out.family("fleet_up", "Whether the fleet's Redis answers.").sample(fleet.connected);
  out.family("fleet_members", "Members heard from, this one included.")
      .sample(fleet.members.size());
  out.family("fleet_reports_total", "Reports, by what became of them.")
      .sample(fleet.reports_sent, label("outcome", "sent"));
  out.sample(fleet.reports_received, label("outcome", "received"));
  out.sample(fleet.reports_malformed, label("outcome", "malformed"));
}

}  // namespace

std::string metrics_text(const Board& board) {
  Exposition out;
  write_proxy(board, out);
  write_commands(board.snapshot(), out);
  write_cache(board.snapshot(), out);
  write_backends(board.snapshot(), out);
  write_replicas(board.snapshot(), out);
  write_vitals(board, out);
  write_sender_metrics(board.snapshot(), out);
  write_hot_commands(board, out);
  write_loads(board.snapshot(), false, out);
  write_loads(board.snapshot(), true, out);
  if (board.snapshot().fleet) write_fleet(*board.snapshot().fleet, out);
  return out.text();
}

}  // namespace heatsink::stats
