#pragma once

#include "heatsink/proxy/context.h"
#include "heatsink/report/exchange.h"

namespace heatsink::proxy {

// The reactor's side of the hand-over to the stats thread. It never waits for the lock.
class Reporter {
 public:
  Reporter(Context& context, report::Exchange& exchange);

  // Call it once a slice.
  void tick();
  // Doesn't wait for the next hand-over to be due.
  void hand_over();

 private:
  Context& context_;
  report::Exchange& exchange_;
  report::RowQueue curr_queue_;
  report::Snapshot snapshot_;
  int ticks_left_ = 0;
};

}  // namespace heatsink::proxy
