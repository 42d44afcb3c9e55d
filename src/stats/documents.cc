#include "heatsink/stats/documents.h"

#include <array>
#include <cmath>

#include "heatsink/config/settings.h"

namespace heatsink::stats {
namespace {

constexpr std::array kCacheStates{"cached",   "write",   "uncacheable",
                                  "excluded", "no_room", "churning"};
constexpr std::array kBackendStates{"idle", "up", "down"};

Json::Int64 whole(double number) { return std::llround(number); }

// Rounded down, so that 1 means every one.
double four_places(double share) { return std::floor(share * 1e4) / 1e4; }

Json::Int64 microseconds(Duration duration) { return std::chrono::round<Micros>(duration).count(); }

Json::Value describe(const report::HotRow& row) {
  Json::Value item;
  item["cmd"] = row.label->command;
  item["key"] = row.label->key;
  item["db"] = row.label->db;
  item["backend"] = row.label->backend;
  item["state"] = kCacheStates[static_cast<size_t>(row.state)];
  item["qps"] = whole(row.qps());
  item["hit_qps"] = whole(row.qps() * row.hit_rate);
  item["hit_rate"] = four_places(row.hit_rate);
  item["avg_latency_us"] =
      microseconds(row.samples.total_latency / std::max<int64_t>(row.samples.timed, 1));
  item["max_latency_us"] = microseconds(row.samples.max_latency);
  item["reply_bytes"] = row.reply_bytes;
  return item;
}

Json::Value describe(const report::BackendStatus& backend, double qps) {
  Json::Value item;
  item["name"] = backend.name;
  item["address"] = backend.address;
  item["state"] = kBackendStates[static_cast<size_t>(backend.state)];
  item["last_error"] = backend.last_error;
  item["tracking"] = backend.tracking;
  item["tracking_error"] = backend.tracking_error;
  item["connections"] = backend.connections;
  item["private_connections"] = backend.lent;
  item["connects"] = backend.connects;
  item["requests"] = backend.requests;
  item["qps"] = whole(qps);
  item["in_flight"] = backend.in_flight;
  item["unanswered"] = backend.unanswered;
  item["timeouts"] = backend.timeouts;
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

}  // namespace

Json::Value hotkeys_document(const Board& board, size_t limit) {
  Json::Value document;
  document["updated_ms"] = board.snapshot().taken_unix_ms;
  document["window_ms"] = board.snapshot().config->stats_window_ms;
  Json::Value& list = document["hotkeys"] = Json::arrayValue;
  for (const report::HotRow* row : board.hot_rows(limit)) list.append(describe(*row));
  return document;
}

Json::Value stats_document(const Board& board) {
  const report::Snapshot& now = board.snapshot();
  Json::Value document;
  document["version"] = HEATSINK_VERSION;
  document["updated_ms"] = now.taken_unix_ms;
  document["uptime_ms"] = std::chrono::floor<Millis>(now.taken - now.started).count();
  document["requests"] = now.proxy.requests;
  document["qps"] = whole(board.qps());
  document["hits"] = now.proxy.hits;
  document["hit_rate"] =
      four_places(static_cast<double>(now.proxy.hits) /
                  static_cast<double>(std::max<uint64_t>(now.proxy.requests, 1)));
  document["mget_key_hits"] = now.proxy.mget_key_hits;
  document["throttled"] = now.proxy.throttled;
  document["errors"] = now.proxy.errors;
  document["protocol_errors"] = now.proxy.protocol_errors;
  document["clients"] = now.proxy.clients;
  document["clients_accepted"] = now.proxy.clients_accepted;
  document["reloads"] = now.proxy.reloads;
  document["reloads_refused"] = now.proxy.reloads_refused;
  document["cache"] = describe(now.cache);

  document["redirects"] = now.proxy.redirects;
  document["topology_changes"] = now.proxy.topology_changes;
  for (size_t i = 0; i < report::kOverflowNames.size(); ++i) {
    document["overflows"][std::string(report::kOverflowNames[i])] = now.proxy.overflows.counts[i];
  }
  for (const report::BackendStatus& backend : now.backends) {
    document["backends"].append(describe(backend, board.backend_qps(backend)));
  }
  document["config"] = config::to_json(*now.config);
  return document;
}

}  // namespace heatsink::stats
