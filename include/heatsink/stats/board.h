#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "heatsink/report/exchange.h"
#include "heatsink/stats/alerts.h"
#include "heatsink/stats/departures.h"
#include "heatsink/stats/episodes.h"
#include "heatsink/stats/memory_trend.h"
#include "heatsink/stats/timeline.h"

namespace heatsink::stats {

// A command that is on /hotkeys.
struct Listed {
  report::HotRow row;  // Its latest.
  Episode episode;
  std::vector<double> trend;  // Its rate at each of the last seconds.
};

// What the stats thread knows: the latest snapshot, the hot commands, and the recent past.
class Board {
 public:
  // Takes whatever the reactor has handed over.
  void drain(report::Exchange& exchange);

  const report::Snapshot& snapshot() const { return snapshot_; }
  // The snapshot's overflows, plus this thread's own.
  report::Overflows overflows() const;
  void count_crowded_out_connection() { ++connections_crowded_out_; }
  // Hottest first.
  std::vector<const Listed*> hottest(size_t limit) const;
  size_t listed_count() const { return listed_.size(); }
  const Timeline& timeline() const { return timeline_; }
  const Episodes& past_episodes() const { return episodes_; }
  // The current episodes of hot keys and kinds, by the ids of the snapshot's rows.
  const std::map<uint64_t, Episode>& load_episodes() const { return load_episodes_; }
  const Episodes& past_load_episodes() const { return past_load_episodes_; }
  const std::vector<double>& load_trend(uint64_t id) const { return load_trends_.at(id); }
  const Alerts& alerts() const { return alerts_; }
  const Departures& departures() const { return departures_; }

  // Requests a second, over about the last second.
  double qps() const;
  double throttled_qps() const;
  double error_qps() const;  // Not counting those that are throttled.
  double backend_qps(const report::BackendStatus& backend) const;
  double quota_rate(size_t position, uint64_t report::QuotaStatus::*counter) const;

  std::optional<MemoryTrend::Forecast> memory_forecast(const std::string& backend) const;
  // The sender, or the prefix, whose writes add most to a shard. Null unless they are a fair part
  // of its growth: other instances, and clients of Redis itself, write too.
  const report::PartyRow* filler_of(const std::string& backend, bool is_prefix) const;

 private:
  void take(const report::HotRow& row);
  void unlist(uint64_t id);
  void follow_loads();
  void follow_memory();
  double rate_since_earliest(uint64_t now, uint64_t then) const;

  report::RowQueue incoming_;
  report::Snapshot snapshot_;
  std::deque<report::Snapshot> earlier_;
  std::unordered_map<uint64_t, Listed> listed_;
  Timeline timeline_;
  Episodes episodes_;
  std::map<uint64_t, Episode> load_episodes_;
  Episodes past_load_episodes_;
  std::map<uint64_t, std::vector<double>> load_trends_;
  std::map<std::string, MemoryTrend> memory_trends_;
  Alerts alerts_;
  Departures departures_;
  uint64_t rows_crowded_out_ = 0;
  uint64_t connections_crowded_out_ = 0;
};

}  // namespace heatsink::stats
