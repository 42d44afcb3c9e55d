#pragma once

#include <mutex>

#include "heatsink/report/row_queue.h"
#include "heatsink/report/snapshot.h"

namespace heatsink::report {

// The one place where the reactor and the stats thread meet.
class Exchange {
 public:
  // For the reactor. If the stats thread holds the lock, does nothing and returns false.
  bool offer(RowQueue& curr_queue, const Snapshot& snapshot) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    shadow_queue_.merge_from(curr_queue);
    snapshot_ = snapshot;
    fresh_ = true;
    return true;
  }

  // For the stats thread. Returns false if nothing was offered since the last call.
  bool collect(RowQueue& rows, Snapshot& snapshot) {
    const std::lock_guard lock(mutex_);
    if (!fresh_) return false;
    rows.merge_from(shadow_queue_);
    snapshot = snapshot_;
    fresh_ = false;
    return true;
  }

 private:
  std::mutex mutex_;
  RowQueue shadow_queue_;
  Snapshot snapshot_;
  bool fresh_ = false;
};

}  // namespace heatsink::report
