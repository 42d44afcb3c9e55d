#pragma once

#include <deque>

#include "heatsink/report/snapshot.h"

namespace heatsink::stats {

// Total traffic, second by second, over the last ten minutes.
class Timeline {
 public:
  static constexpr size_t kPoints = 600;
  struct Point {
    int64_t unix_ms;
    double qps;
    double hit_qps;
    double error_qps;
    double throttled_qps;
  };

  // Returns whether the snapshot added a point.
  bool add(const report::Snapshot& snapshot) {
    if (due_ != Time() && snapshot.taken < due_) return false;
    const double seconds = to_seconds(snapshot.taken - last_taken_);
    const bool has_start = due_ != Time();
    if (has_start) {
      const auto rate = [&](uint64_t report::ProxyCounters::*counter) {
        return static_cast<double>(snapshot.proxy.*counter - last_.*counter) / seconds;
      };
      using Counters = report::ProxyCounters;
      points_.push_back({snapshot.taken_unix_ms, rate(&Counters::requests), rate(&Counters::hits),
                         rate(&Counters::errors) - rate(&Counters::throttled_replies),
                         rate(&Counters::throttled)});
    }
    if (points_.size() > kPoints) points_.pop_front();
    due_ = std::max(due_ + Seconds(1), snapshot.taken + Millis(has_start ? 500 : 1000));
    last_taken_ = snapshot.taken;
    last_ = snapshot.proxy;
    return has_start;
  }

  const std::deque<Point>& points() const { return points_; }

 private:
  std::deque<Point> points_;
  Time due_;
  Time last_taken_;
  report::ProxyCounters last_;
};

}  // namespace heatsink::stats
