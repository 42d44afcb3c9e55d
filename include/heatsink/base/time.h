#pragma once

#include <chrono>
#include <cstdint>

namespace heatsink {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;
using Millis = std::chrono::milliseconds;
using Micros = std::chrono::microseconds;
using Seconds = std::chrono::seconds;

inline double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline int64_t unix_ms() {
  return std::chrono::duration_cast<Millis>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

}  // namespace heatsink
