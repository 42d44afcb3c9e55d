#pragma once

#include <memory>

#include "heatsink/hot/hot_cache.h"
#include "heatsink/proxy/request/backends.h"

namespace heatsink::proxy {

// What makes a request a flight, whose reply the cache may keep.
class Fill final : public hot::Flight, public std::enable_shared_from_this<Fill> {
 public:
  Fill(hot::HotCache& cache, TurnClock& clock, backend::CompletionQueue& its_riders)
      : riders(its_riders), cache_(cache), clock_(clock) {}

  // Call it after a decision that asks for a fill or a renewal, and send the request at once.
  void launch(const hot::Decision& decision, const hot::Access& access, Backends& backends);
  void land(const resp::Reply& reply);

  backend::CompletionQueue& riders;  // The riders of the request that this fill belongs to.

 private:
  void on_lifetime(const resp::Reply& reply);

  hot::HotCache& cache_;
  TurnClock& clock_;
  size_t lifetimes_due_ = 0;
};

}  // namespace heatsink::proxy
