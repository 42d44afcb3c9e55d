#pragma once

#include "heatsink/proxy/context.h"
#include "heatsink/report/exchange.h"

namespace heatsink::proxy {

// The election, and the hand-over to the stats thread. Each turn of the loop gives them one short
// step, and they never wait for the lock.
class Upkeep {
 public:
  Upkeep(Context& context, report::Exchange& exchange);

  // Call it once a slice.
  void tick();
  // All at once, and whether or not it is due.
  void hand_over_now();

 private:
  void step();
  void hand_over();

  Context& context_;
  report::Exchange& exchange_;
  report::RowQueue curr_queue_;
  report::Snapshot snapshot_;
  net::Event next_step_;
  int ticks_left_ = 0;
  bool reporting_ = false;
};

}  // namespace heatsink::proxy
