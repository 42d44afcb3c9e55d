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

// The time, which usually stands still for a turn of the event loop. Tests set it instead.
class TurnClock {
 public:
  static constexpr Millis kMostLag{5};

  Time now() {
    if (now_ == Time()) now_ = Clock::now();
    return now_;
  }
  // Call it when input has been read. The process may have been frozen in this turn, and must not
  // take the input for older than it is.
  void catch_up() {
    if (const Time exact = Clock::now(); exact - now_ > kMostLag) now_ = exact;
  }
  void start_turn() { now_ = Time(); }
  void set(Time time) { now_ = time; }

 private:
  Time now_;
};

inline double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline int64_t unix_ms() {
  return std::chrono::duration_cast<Millis>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

}  // namespace heatsink
