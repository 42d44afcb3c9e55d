#pragma once

#include <functional>

#include "heatsink/base/time.h"
#include "heatsink/net/fd.h"
#include "heatsink/net/loop.h"

namespace heatsink::net {

// A timer that is exact to microseconds. libevent's own are rounded up to a millisecond, unless the
// loop makes one more system call in every turn.
class Alarm {
 public:
  Alarm(Loop& loop, std::function<void()> callback);

  // Sets the alarm, unless it is set for earlier already. If the time has come, it rings later in
  // this turn of the loop.
  void ring_at(Time time);

 private:
  Loop& loop_;
  Fd timer_;
  Event soon_;
  Event event_;
  Time set_for_ = Time::max();
};

}  // namespace heatsink::net
