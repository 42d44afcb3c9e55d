#pragma once

#include <memory>
#include <vector>

#include "heatsink/report/hot_row.h"

namespace heatsink::report {

// The stampedes of one key: many misses of it, and then many writes.
struct Stampede {
  static constexpr uint32_t kFewestRebuilds = 5;
  static constexpr Seconds kLongestRebuild{30};

  std::shared_ptr<const Label> label;  // Its command is the read that missed.
  uint64_t times = 0;
  uint64_t wasted_rebuilds = 0;  // Summed over all its stampedes.
  // These four describe the latest stampede.
  Time at;
  uint64_t misses = 0;
  uint64_t rebuilds = 0;
  Duration rebuild_time{};

  // A miss_wait_ms that leaves room for a slow rebuild.
  int64_t fitting_wait_ms() const {
    return std::min<int64_t>(std::chrono::ceil<Seconds>(3 * rebuild_time + Millis(1)).count(), 60) *
           1000;
  }
};

struct Stampedes {
  uint64_t times = 0;
  uint64_t wasted_rebuilds = 0;
  std::vector<Stampede> keys;  // The latest first.
};

}  // namespace heatsink::report
