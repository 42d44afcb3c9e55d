#include "heatsink/stats/documents.h"

#include <array>

#include "heatsink/base/text.h"
#include "heatsink/config/settings.h"

namespace heatsink::stats {
namespace {

constexpr std::array kBackendStates{"idle", "up", "down", "probing"};

Json::Value describe(const report::ReplicaStatus& replica) {
  Json::Value item;
  item["address"] = replica.address;
  item["state"] = replica.state_name();
  item["requests"] = replica.requests;
  item["in_flight"] = replica.in_flight;
  item["reads_failed_over"] = replica.reads_failed_over;
  return item;
}

Json::Value describe(const report::MemoryStatus& memory,
                     std::optional<MemoryTrend::Forecast> forecast) {
  Json::Value item;
  item["used_bytes"] = memory.used;
  item["max_bytes"] = memory.most;
  item["policy"] = memory.policy;
  item["evicted_keys"] = memory.evicted_keys;
  item["evictions_per_second"] = whole(memory.evictions_per_second);
  item["full_in_ms"] = forecast ? whole(1000 * forecast->seconds_left) : Json::Value();
  return item;
}

Json::Value describe(const report::BackendStatus& backend, const Board& board) {
  Json::Value item;
  item["name"] = backend.name;
  item["address"] = backend.address;
  item["state"] = kBackendStates[static_cast<size_t>(backend.state)];
  item["last_error"] = backend.last_error;
  item["tracking"] = backend.tracking;
  item["tracking_error"] = backend.tracking_error;
  item["instances"] = backend.instances;
  item["lease_error"] = backend.lease_error;
  item["write_error"] = backend.write_error;
  item["memory"] = backend.memory ? describe(*backend.memory, board.memory_forecast(backend.name))
                                  : Json::Value();
  item["connections"] = backend.connections;
  item["private_connections"] = backend.lent;
  item["connects"] = backend.connects;
  item["requests"] = backend.requests;
  item["qps"] = whole(board.backend_qps(backend));
  item["in_flight"] = backend.in_flight;
  item["unanswered"] = backend.unanswered;
  item["timeouts"] = backend.timeouts;
  item["silent_ms"] = std::chrono::floor<Millis>(backend.silence).count();
  item["slow_lane_waiting"] = backend.slow_lane_waiting;
  Json::Value& replicas = item["replicas"] = Json::arrayValue;
  for (const report::ReplicaStatus& replica : backend.replicas) replicas.append(describe(replica));
  return item;
}

Json::Value describe(const report::CacheCounters& cache) {
  Json::Value item;
  item["entries"] = cache.entries;
  item["bytes"] = cache.bytes;
  item["hot_commands"] = cache.hot_commands;
  item["coalesced"] = cache.coalesced;
  item["fills"] = cache.fills;
  item["backup_reqs"] = cache.backup_reqs;
  item["stale_replies"] = cache.stale_replies;
  item["invalidations"] = cache.invalidations;
  return item;
}

Json::Value describe(const report::FleetStatus& fleet) {
  Json::Value item;
  item["connected"] = fleet.connected;
  item["last_error"] = fleet.last_error;
  item["members"] = fleet.members.size();
  item["reports_sent"] = fleet.reports_sent;
  item["reports_received"] = fleet.reports_received;
  item["reports_malformed"] = fleet.reports_malformed;
  return item;
}

Json::Value describe(const Alert& alert) {
  Json::Value item;
  item["kind"] = Alert::kKindNames[alert.kind];
  item["severity"] = alert.is_critical() ? "critical" : "warning";
  item["subject"] = alert.subject;
  item["message"] = alert.message;
  item["raised_ms"] = alert.raised_ms;
  if (alert.resolved_ms != 0) item["resolved_ms"] = alert.resolved_ms;
  return item;
}

}  // namespace

std::string_view why_not_ready(const report::Snapshot& now) {
  if (now.is_shutting_down) return "heatsink is shutting down";
  if (!now.is_located) return "the topology is not known yet";
  const bool any_answers = std::ranges::any_of(now.backends, [](const auto& backend) {
    return backend.may_answer() ||
           std::ranges::count(backend.replicas, report::ReplicaStatus::State::kUp,
                              &report::ReplicaStatus::state) > 0;
  });
  // Without health checks only a request can show that a backend is back, so requests must come.
  return any_answers || now.config->health_check_ms == 0 ? "" : "no backend answers";
}

Json::Value dated_document(const Board& board) {
  Json::Value document;
  document["updated_ms"] = board.snapshot().taken_unix_ms;
  return document;
}

Json::Value alerts_document(const Board& board) {
  Json::Value document = dated_document(board);
  Json::Value& active = document["active"] = Json::arrayValue;
  for (const Alert* alert : board.alerts().worst_first()) active.append(describe(*alert));
  document["left_out"] = board.alerts().left_out();
  Json::Value& resolved = document["resolved"] = Json::arrayValue;
  const std::deque<Alert>& past = board.alerts().resolved();
  std::for_each(past.rbegin(), past.rend(),
                [&](const Alert& alert) { resolved.append(describe(alert)); });
  return document;
}

Json::Value timeline_document(const Board& board) {
  Json::Value document = dated_document(board);
  Json::Value& points = document["points"] = Json::arrayValue;
  for (const Timeline::Point& point : board.timeline().points()) {
    Json::Value& item = points.append(Json::objectValue);
    item["at_ms"] = point.unix_ms;
    item["qps"] = whole(point.qps);
    item["hit_qps"] = whole(point.hit_qps);
    item["error_qps"] = whole(point.error_qps);
    item["throttled_qps"] = whole(point.throttled_qps);
  }
  return document;
}

Json::Value stats_document(const Board& board) {
  const report::Snapshot& now = board.snapshot();
  Json::Value document = dated_document(board);
  document["version"] = HEATSINK_VERSION;
  document["uptime_ms"] = std::chrono::floor<Millis>(now.taken - now.started).count();
  document["requests"] = now.proxy.requests;
  document["qps"] = whole(board.qps());
  document["error_qps"] = whole(board.error_qps());
  document["throttled_qps"] = whole(board.throttled_qps());
  document["not_ready"] = std::string(why_not_ready(now));
  document["hits"] = now.proxy.hits;
  document["hit_rate"] =
      four_places(static_cast<double>(now.proxy.hits) /
                  static_cast<double>(std::max<uint64_t>(now.proxy.requests, 1)));
  document["mget_key_hits"] = now.proxy.mget_key_hits;
  document["throttled"] = now.proxy.throttled;
  document["lease_waits"] = now.proxy.lease_waits;
  document["slow_lane_waits"] = now.proxy.slow_lane_waits;
  document["timed_requests"] = now.proxy.timed_requests;
  document["spare_reads"] = now.proxy.spare_reads;
  document["errors"] = now.proxy.errors;
  document["protocol_errors"] = now.proxy.protocol_errors;
  document["clients"] = now.proxy.clients;
  document["clients_accepted"] = now.proxy.clients_accepted;
  document["placement"] = hex_of(now.placement);
  document["failed_logins"] = now.proxy.failed_logins;
  document["reloads"] = now.proxy.reloads;
  document["reloads_refused"] = now.proxy.reloads_refused;
  document["reload_error"] = now.reload_error;
  document["cache"] = describe(now.cache);

  document["redirects"] = now.proxy.redirects;
  document["topology_changes"] = now.proxy.topology_changes;
  for (size_t i = 0; i < report::kOverflowNames.size(); ++i) {
    document["overflows"][std::string(report::kOverflowNames[i])] = board.overflows().counts[i];
  }
  for (const report::BackendStatus& backend : now.backends) {
    document["backends"].append(describe(backend, board));
  }
  if (now.fleet) document["fleet"] = describe(*now.fleet);
  document["config"] = config::to_json(*now.config);
  return document;
}

}  // namespace heatsink::stats
