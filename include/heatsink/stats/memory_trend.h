#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "heatsink/report/snapshot.h"

namespace heatsink::stats {

// Foresees when one shard will be too full to take writes.
class MemoryTrend {
 public:
  struct Forecast {
    double bytes_per_second;
    double seconds_left;
  };

  void add(const report::MemoryStatus& memory) {
    if (!readings_.empty() && readings_.back().at == memory.read_at) return;
    // Another eviction policy counts other keys as lasting, so a change of policy is not growth.
    if (std::exchange(policy_, memory.policy) != memory.policy) readings_.clear();
    readings_.push_back({memory.read_at, static_cast<double>(memory.lasting)});
    most_ = static_cast<double>(memory.most);
    while (memory.read_at - readings_.front().at > 2 * kSpans.back()) readings_.pop_front();
  }

  // Nothing unless it has grown steadily, and for long enough to look that far ahead.
  std::optional<Forecast> forecast() const {
    for (const Seconds span : kSpans) {
      if (const std::optional<Forecast> found = over(span)) return found;
    }
    return std::nullopt;
  }

 private:
  struct Reading {
    Time at;
    double bytes;
  };

  static constexpr std::array kSpans{Seconds(3), Seconds(30), Seconds(300)};
  // It looks at most this many times as far ahead as it has looked back.
  static constexpr double kLooksAhead = 60;

  // Each third of the span must show growth, so that one large write or buffer is no trend.
  std::optional<Forecast> over(Seconds span) const {
    if (readings_.empty() || most_ == 0) return std::nullopt;
    std::array<Reading, 4> points{readings_.back()};
    for (size_t i = 1; i < points.size(); ++i) {
      const Time until = points[i - 1].at - Duration(span) * 3 / 10;
      const auto later = std::ranges::upper_bound(readings_, until, {}, &Reading::at);
      if (later == readings_.begin()) return std::nullopt;
      points[i] = *std::prev(later);
    }
    const double growth = points[0].bytes - points[3].bytes;
    for (size_t i = 1; i < points.size(); ++i) {
      if (points[i - 1].bytes - points[i].bytes <= std::max(growth / 10, 0.0)) return std::nullopt;
    }
    const double rate = growth / to_seconds(points[0].at - points[3].at);
    const double left = std::max(most_ - points[0].bytes, 0.0) / rate;
    return left < kLooksAhead * to_seconds(span) ? std::optional(Forecast{rate, left})
                                                 : std::nullopt;
  }

  std::deque<Reading> readings_;
  std::string policy_;
  double most_ = 0;
};

}  // namespace heatsink::stats
