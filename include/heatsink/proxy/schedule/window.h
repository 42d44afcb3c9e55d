// Decides what enters one shard's queue, so that a light client waits for about a millisecond of
// others' work, or one costly request, and heavy ones share the rest evenly.
//
// - About one round trip plus 1 ms of the shard's time is in flight, and always one request. The
//   rest waits in the FairQueue, and goes in runs of about 250 µs.
// - A client that asks for little, and for less than those that take turns, needs no turn. Such
//   light runs have their own small window.
// - While the shard is *contended*, runs are measured, and charged for what they really cost. While
//   it isn't, Redis is sent nothing extra, and only a client with large replies gets an account.
// - A run that is overdue waits for something other than its turn at Redis, so it takes no room.
#pragma once

#include <functional>

#include "heatsink/proxy/schedule/run.h"
#include "heatsink/proxy/schedule/width.h"

namespace heatsink::proxy {

class Window {
 public:
  enum class Admission : uint8_t { kWait, kTurn, kLight };

  // `ring_at` asks for a call of next() at that time or, if it has come, later in this turn.
  Window(routing::ShardId shard, TurnClock& clock, const std::function<void(Time)>& ring_at)
      : shard_(shard), clock_(clock), ring_at_(ring_at) {}

  // Whether a request of this cost would go at once, whoever sent it.
  bool has_room(Duration cost) const;
  // While the window is calm and has room, a Demand needs no sender and no kind.
  bool is_calm() const { return !is_contended_ && !queue_.has_accounts(); }
  // The client's habits, or null if they aren't known. The pointer lasts until the next tick().
  const Habits* habits_of(uint64_t client) const;

  Admission admit(const Demand& demand);
  void enqueue(FairQueue::Waiter& waiter, const Demand& demand);
  // Takes the waiter whose turn it is out of the queue. Null if it is no one's just now.
  FairQueue::Waiter* next();
  size_t waiting() const { return queue_.size(); }
  // Gives every request that is waiting now its turn at once.
  void let_all_through();

  // Only one run may be open at a time.
  Run& open(const Demand& demand, Admission admission);
  // For a run that has just been opened: whether to time it, if Redis allows that.
  bool wants_timing(Run& run, const Demand& demand) const;
  void close(Run& run);

  // Call it once a slice.
  void tick(Duration round_trip, Duration timeout);
  void forget_idle_clients();
  Time last_contended() const { return last_contended_; }
  bool is_unused() const { return runs_.empty() && overdue_.empty() && waiting() == 0; }

 private:
  friend Run;

  bool is_wide_for(Duration cost) const;
  Duration length(bool is_wide) const;
  Time room_at(Duration cost) const;
  FairQueue::AccountPtr account_for(const Demand& demand);
  void note_contention();
  void write_off_overdue();
  void release(Run& run);
  void end(Run& run);
  void settle(Run& run, Duration elapsed);
  void note_lateness(const Run& run, Duration elapsed);

  routing::ShardId shard_;
  TurnClock& clock_;
  const std::function<void(Time)>& ring_at_;
  FairQueue queue_;
  size_t free_turns_ = 0;
  Width width_;

  // The forecast time of the runs that hold room in the window.
  Duration in_flight_{};
  Duration light_in_flight_{};
  size_t bytes_in_flight_ = 0;
  bool is_draining_ = false;  // The last run that was sent filled the wider window.
  Time busy_until_;           // When Redis should be done with those, not counting the network.
  size_t runs_with_sequels_ = 0;
  Time sequel_due_;
  Run::List runs_;  // Oldest first.
  Run::List overdue_;

  Time turn_due_ = Time::max();  // When the next turn was to be given.
  Duration lateness_{};          // How late the loop was for the last turn.

  Duration round_trip_{};
  Duration timeout_ = Duration::max();
  // The least that a run has waited for Redis, in this second and in the one before.
  Duration least_wait_ = Duration::max();
  Duration least_wait_before_{};
  uint64_t ticks_ = 0;

  bool is_contended_ = false;
  Time last_contended_;
  Duration late_in_slice_{};
  Time late_until_;
};

}  // namespace heatsink::proxy
