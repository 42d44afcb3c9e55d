// The plain values that cross from the reactor to the stats thread, and the queues that carry
// them. Data flows one way, and the reactor never waits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "heatsink/base/time.h"

namespace heatsink::report {

// How a hot command is shown. Already printable, and never changed, so threads can share it.
struct Label {
  std::string command;
  std::string key;
  int db = 0;
  std::string backend;
};

// Whether a hot command is cached or, if not, why.
enum class CacheState : uint8_t { kCached, kWrite, kUncacheable, kExcluded, kNoRoom, kChurning };

struct Samples {
  uint64_t requests = 0;
  uint64_t hits = 0;
  int64_t timed = 0;  // Those whose replies have come.
  Duration total_latency{};
  Duration max_latency{};
};

// One hot command, over part or all of one stats window.
struct HotRow {
  uint64_t id = 0;
  std::shared_ptr<const Label> label;
  uint64_t window = 0;  // The number of the window that it was observed in.
  CacheState state = CacheState::kCached;
  uint64_t reply_bytes = 0;
  Samples samples;
  // The rate is `requests` / `share` / `observed`, where `share` of all requests were counted.
  uint64_t requests = 0;
  double share = 1;
  Duration observed = Seconds(1);
  double hit_rate = 0;

  double qps() const { return static_cast<double>(requests) / share / to_seconds(observed); }
};

}  // namespace heatsink::report
