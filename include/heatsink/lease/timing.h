// The times that all instances must agree on. To change one, change the channel's version too.
#pragma once

#include "heatsink/base/time.h"

namespace heatsink::lease {

// An instance may act on what it has heard for this long after it sent a heartbeat that has been
// answered. That time is its *term*.
constexpr Millis kTerm{200};
// This long after a server has passed a message on, each member has either heard it or lost its
// term. The margin covers TurnClock::kMostLag, and clocks whose rates differ by 5%.
constexpr Millis kHeardByAll{225};
// A holder waits this long for a writer that is silent, and then caches the key all the same.
constexpr Millis kPatience{2000};
// The longest time between heartbeats. An instance that has heard nothing for twice this long
// assumes that it was stalled.
constexpr Millis kLongestIdlePeriod = kPatience / 4;

}  // namespace heatsink::lease
