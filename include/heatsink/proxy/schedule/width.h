// Decides whether a shard's Window is narrow or wide. A narrow one costs heatsink and Redis system
// calls, and is of use only to clients that ask for less than the rest. So the window is wide
// unless there has lately been such a client.
#pragma once

#include <algorithm>
#include <chrono>

#include "heatsink/base/time.h"

namespace heatsink::proxy {

class Width {
 public:
  bool is_wide(Time now) const { return now - last_narrowed_ > kNarrowFor; }

  // Whether a client that asks for this much asks for clearly less than those that take turns.
  bool is_below_a_turn(Duration demand) const { return 2 * demand <= usual_turn_; }

  void on_turn(Duration length, Duration longest) {
    usual_turn_ += (std::min(length, longest) - usual_turn_) *
                   std::min(to_seconds(length) / to_seconds(kTurnsRememberedFor), 1.0);
  }

  // A client asks for this much while others' requests are in flight.
  void on_demand_while_busy(Duration demand, Time now) {
    if (demand <= kTinyDemand && kTinyPartOfATurn * demand <= usual_turn_) last_narrowed_ = now;
  }

  // A sender that gets less than its share has had to wait.
  void on_sender_held_back(Time now) { last_narrowed_ = now; }

 private:
  static constexpr Micros kTinyDemand{32};
  static constexpr int kTinyPartOfATurn = 4;
  static constexpr Seconds kNarrowFor{10};
  static constexpr Millis kTurnsRememberedFor{50};  // Of the shard's time.

  // The mean length of the last turns, weighted by length.
  std::chrono::duration<double, std::nano> usual_turn_{};
  Time last_narrowed_;
};

}  // namespace heatsink::proxy
