#pragma once

#include <array>
#include <optional>

#include "heatsink/base/time.h"
#include "heatsink/hot/cost/estimate.h"
#include "heatsink/hot/request_cost.h"

namespace heatsink::proxy {

// A pair of values: one for quick commands, at `false`, and one for all others, at `true`.
template <typename T>
using BySlowness = std::array<T, 2>;

// About what Redis takes to move so many bytes through a socket.
constexpr Duration time_to_move(size_t bytes) {
  static_assert(hot::kBytesPerMicro % 1000 == 0);
  return std::chrono::nanoseconds(bytes / (hot::kBytesPerMicro / 1000));
}

// What one connection's requests have lately cost one shard. It only forecasts: a run is charged
// for what it turns out to cost.
class Habits {
 public:
  // What a request is taken to cost until more is known.
  static constexpr BySlowness<Duration> kUsualCost{Micros(1), Micros(2)};

  // The expected cost of each request in a run that opens with a job of this kind, including the
  // time to move its reply.
  BySlowness<Duration> costs(uint64_t kind) const;
  size_t reply_bytes(bool is_slow) const { return static_cast<size_t>(bytes_[is_slow].mean()); }
  bool knows(uint64_t kind, bool is_slow) const {
    return micros_[is_slow].is_known() && (!is_slow || kind == kind_);
  }

  // Call it once for each run that could be timed. Runs that keep proving cheap or steady are timed
  // ever less often.
  bool is_due_for_timing(uint64_t kind, Duration forecast);
  // What to charge for a run that has been timed, if it has a slow command in it.
  Duration fair_cost(Duration forecast, Duration measured);
  // What to charge for a run of quick commands. Their times differ mostly by how often Redis was
  // descheduled, and a client that paid for that would miss several rounds of turns.
  Duration usual_time(uint32_t quick_requests) const;
  void learn_size(BySlowness<uint32_t> requests, size_t reply_bytes);
  void learn_time(uint64_t kind, BySlowness<uint32_t> requests, Duration time);

 private:
  BySlowness<hot::Estimate> micros_;
  BySlowness<hot::Estimate> bytes_;
  uint64_t kind_ = 0;  // The kind that opened the last timed run with a slow command in it.
  // A bit for each of the last timed runs, set if it cost far more than forecast.
  uint8_t leaps_ = 0;
  bool is_steady_ = false;  // The last run had only quick commands, whose cost is known.
  uint8_t untimed_gap_ = 0;
  uint8_t untimed_left_ = 0;
};

}  // namespace heatsink::proxy
