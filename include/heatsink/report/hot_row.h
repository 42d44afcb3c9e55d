// The plain values that cross from the reactor to the stats thread, and the queues that carry
// them. Data flows one way, and the reactor never waits.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "heatsink/base/time.h"
#include "heatsink/report/load.h"

namespace heatsink::report {

// How a hot command is shown. Already printable, and never changed, so threads can share it.
struct Label {
  static constexpr size_t kShownKeyBytes = 1024;
  std::string command;
  std::string key;
  int db = 0;
  std::string backend;
  std::string user = {};  // With auth: "backend", each user's command is counted apart.
  uint64_t key_id = 0;    // Tells apart keys that are shown alike. 0 if it isn't known.
  bool is_key_cut = false;
  size_t rule = 0;  // The number, from 1, of the rule that governs the command. 0 if none does.
};

// Whether a hot command is cached or, if not, why.
enum class CacheState : uint8_t {
  kCached,
  kWrite,
  kUncacheable,
  kExcluded,
  kNoRoom,
  kChurning,
  kUnprofitable,
  kShared,
  kInTransaction,
  kWatched,
  kTracked,
  kFailing,
  kThrottled,
  kStale,
  kUnconfirmed,
};

struct Samples {
  uint64_t requests = 0;
  int64_t timed = 0;  // How many of the sampled requests have had their replies.
  Duration total_latency{};
  Duration max_latency{};
  uint64_t request_bytes = 0;
  uint64_t reply_bytes = 0;
};

struct SenderCount {
  std::shared_ptr<const std::string> name;  // A client's own or else its address. Null if unused.
  uint64_t samples = 0;
  double time_share = 0;  // Of the time that Redis spends on a key or kind. 0 for a command.
};
using Senders = std::array<SenderCount, 5>;  // The most frequent first.

// One hot command, over part or all of one stats window.
struct HotRow {
  uint64_t id = 0;
  std::shared_ptr<const Label> label;
  uint64_t window = 0;  // The number of the window that it was observed in.
  CacheState state = CacheState::kCached;
  uint64_t reply_bytes = 0;
  uint64_t request_bytes = 0;
  Time hot_since;
  Time last_seen;
  Samples samples;
  Senders senders;
  // The rate is `requests` / `share` / `observed`, where `share` of all requests were counted.
  uint64_t requests = 0;
  double share = 1;
  Duration observed = Seconds(1);
  double hit_rate = 0;
  double error_rate = 0;  // Not counting the refusals under limit_qps.
  double throttled_rate = 0;
  Reason reason = Reason::kRate;
  // Redis's time, averaged over all requests, with hits and renewals.
  double micros_per_request = 0;
  bool has_cooled = false;  // The row says only that the command is to leave the list.

  double qps() const { return static_cast<double>(requests) / share / to_seconds(observed); }
  double busy_percent() const { return qps() * micros_per_request / kMicrosPerPercent; }
  // The rate, with a burst of under about a second spread over a second.
  double sustained_qps() const { return qps() * std::min(1.0, to_seconds(observed) / 0.9); }
  double bytes_per_second() const {
    const auto mean = [](uint64_t sum, uint64_t count, uint64_t otherwise) {
      return count > 0 ? static_cast<double>(sum) / static_cast<double>(count)
                       : static_cast<double>(otherwise);
    };
    return qps() * (mean(samples.request_bytes, samples.requests, request_bytes) +
                    mean(samples.reply_bytes, samples.timed, reply_bytes));
  }
};

}  // namespace heatsink::report
