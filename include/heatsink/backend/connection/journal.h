// What a connection for reads has sent and not yet had answered, so that it can send that again.
//
// Redis closes a connection whose replies pass client-output-buffer-limit or maxmemory-clients, and
// doesn't say which request did it. So after a cut the requests are *replayed* in their order, in
// small batches, and those of a batch that is cut again go one by one. A request that is cut while
// it is alone is the culprit. Later requests wait until the replay is over, so none overtakes.
#pragma once

#include <deque>

#include "heatsink/backend/completion.h"
#include "heatsink/net/output_queue.h"

namespace heatsink::backend {

class Journal {
 public:
  // Positions count all the bytes that were ever recorded, and wrap around.
  uint32_t end() const { return end_; }
  // Moves the requests from `unsent` to `out`, and keeps a copy.
  void record(net::OutputQueue& unsent, net::OutputQueue& out);
  // In the calls below, `waiting` holds the connection's unanswered requests, sent or not.
  void forget_answered(const CompletionQueue& waiting);

  void clear() {
    chunks_.clear();
    begin_ = end_;
    in_batch_ = 0;
    is_replaying_ = false;
  }

  // Starts a replay after Redis has cut the connection, or makes the replay's batches smaller.
  // Returns true if the first request must have caused the cut.
  bool on_cut(const CompletionQueue& waiting);
  bool is_replaying() const { return is_replaying_; }
  // Sends the next batch, once the last has been answered.
  void replay(const CompletionQueue& waiting, net::OutputQueue& out);

  // Ends the replay, and sends at once all that is behind the batch that is out.
  void hurry(net::OutputQueue& out);

 private:
  void copy(uint32_t from, uint32_t to, net::OutputQueue& out) const;
  // How many requests, up to `most`, start before `position`, and where the last of them ends.
  std::pair<size_t, uint32_t> count_before(const CompletionQueue& waiting, uint32_t position,
                                           size_t most) const;

  std::deque<SharedBytes, PoolAllocator<SharedBytes>> chunks_;
  uint32_t begin_ = 0;
  uint32_t end_ = 0;

  bool is_replaying_ = false;
  size_t batch_size_ = 0;
  uint32_t one_by_one_until_ = 0;
  size_t in_batch_ = 0;  // The size of the batch that is out, or 0.
  uint32_t batch_end_ = 0;
};

}  // namespace heatsink::backend
