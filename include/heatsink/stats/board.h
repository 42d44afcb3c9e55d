#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "heatsink/report/exchange.h"

namespace heatsink::stats {

// What the stats thread knows: the latest snapshot, and the latest row of each hot command.
class Board {
 public:
  // Takes whatever the reactor has handed over.
  void drain(report::Exchange& exchange);

  const report::Snapshot& snapshot() const { return snapshot_; }
  // Hottest first.
  std::vector<const report::HotRow*> hot_rows(size_t limit) const;

  // Requests a second, over about the last second.
  double qps() const;
  double backend_qps(const report::BackendStatus& backend) const;

 private:
  double rate_since_earliest(uint64_t now, uint64_t then) const;

  report::RowQueue incoming_;
  report::Snapshot snapshot_;
  std::deque<report::Snapshot> earlier_;
  std::unordered_map<uint64_t, report::HotRow> rows_;
  uint64_t crowded_out_ = 0;
};

}  // namespace heatsink::stats
