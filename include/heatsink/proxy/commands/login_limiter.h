#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "heatsink/base/time.h"

namespace heatsink::proxy {

// Slows the guessing of passwords. Each source may fail ten times at once, and then ten times a
// second. Until it has failed that often, any number of its logins may be under way.
class LoginLimiter {
 public:
  // When a login from this source may be tried; nothing if that is too far off to wait for.
  std::optional<Time> admit(uint64_t source, Time now) {
    Time& paid_off = paid_off_[source % kSources];
    const Time due = paid_off - kAllowance;
    if (due <= now) return now;
    if (due > now + kLongestWait) return std::nullopt;
    paid_off += kCost;  // Charged in advance, so that waiting logins come one at a time.
    return due;
  }
  // `has_waited` if admit() gave it a later time.
  void on_outcome(uint64_t source, bool has_failed, bool has_waited, Time now) {
    Time& paid_off = paid_off_[source % kSources];
    if (has_failed && !has_waited)
      paid_off = std::min(std::max(paid_off, now) + kCost, now + kLongestDebt);
    if (!has_failed && has_waited) paid_off -= kCost;
  }

 private:
  static constexpr size_t kSources = 16384;  // Sources that hash to one entry share its limit.
  static constexpr Millis kCost{100};
  static constexpr Seconds kAllowance{1};
  static constexpr Seconds kLongestWait{5};
  static constexpr Seconds kLongestDebt{60};

  std::vector<Time> paid_off_{kSources};
};

}  // namespace heatsink::proxy
