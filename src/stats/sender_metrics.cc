#include <map>

#include "heatsink/stats/metrics.h"

namespace heatsink::stats {
namespace {

constexpr size_t kPartiesInMetrics = 20;

void write_parties(const report::PartyRows& all, bool of_prefixes, Exposition& out) {
  std::map<std::string, const report::PartyRow*> series;
  for (const report::PartyRow& row : all) {
    const report::Party& party = *row.party;
    // Leave out slight senders: they come and go, and each would leave a series behind.
    if (party.is_prefix != of_prefixes || (row.load.requests < 10 && row.load.busy_percent() < 1))
      continue;
    series.emplace(
        of_prefixes
            ? concat({label("prefix", party.prefix), ",", label("db", std::to_string(party.db))})
            : concat({label("client", party.client), ",", label("user", party.user), ",",
                      label("host", party.client.empty() ? party.host : "")}),
        &row);
  }
  const std::string_view sort = of_prefixes ? "prefix_" : "sender_";
  const auto each = [&](std::string_view name, std::string_view help,
                        double report::Load::*figure) {
    out.family(concat({sort, name}), help);
    for (const auto& [labels, row] : series) out.sample(row->load.*figure, labels);
  };
  each("requests_per_second", "Of each of the 20 heaviest.", &report::Load::requests);
  each("redis_requests_per_second", "Those that reach Redis.", &report::Load::sent);
  each("bytes_per_second", "Its requests and replies.", &report::Load::bytes);
  out.family(concat({sort, "busy_percent"}), "The share of a shard's time that it takes.");
  for (const auto& [labels, row] : series) {
    for (const auto& [backend, load] : row->shards)
      out.sample(load.busy_percent(), concat({labels, ",", label("backend", backend)}));
  }
}

}  // namespace

void write_sender_metrics(const report::Snapshot& now, Exposition& out) {
  report::PartyRows heaviest = *now.parties;
  report::keep_heaviest(heaviest, kPartiesInMetrics);
  write_parties(heaviest, false, out);
  write_parties(heaviest, true, out);

  using Status = report::QuotaStatus;
  const auto each = [&](std::string_view name, std::string_view help, uint64_t Status::*figure) {
    out.family(name, help);
    for (size_t i = 0; i < now.quotas.size(); ++i)
      out.sample(now.quotas[i].*figure, label("quota", std::to_string(i + 1)));
  };
  each("quota_passed_total", "Requests that it let through. Quotas count from 1.", &Status::passed);
  each("quota_waits_total", "Times that it made a connection wait.", &Status::waits);
  each("quota_refused_total", "Requests that it refused.", &Status::refused);
  each("quota_waiting", "Connections that wait for it.", &Status::waiting);
}

}  // namespace heatsink::stats
