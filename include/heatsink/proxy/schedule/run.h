#pragma once

#include <list>
#include <optional>

#include "heatsink/proxy/schedule/fair_queue.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::proxy {

class Window;

// What a client is about to ask of a shard.
struct Demand {
  uint64_t client;
  uint64_t sender = 0;  // This and the next are needed only if the window isn't calm.
  uint64_t kind = 0;    // The kind of the request in hand.
  Duration first{};     // What that request should cost.
  BySlowness<Duration> each = Habits::kUsualCost;  // What each request behind it should cost.
  size_t reply_bytes = 0;                          // The expected size of each reply.
  size_t requests = 1;          // About how many requests the client has in flight or in its input.
  bool is_multiplexed = false;  // Its client sends more without waiting for replies.
  bool is_guess = false;        // Its cost isn't known, and may be far above the usual.
};

// Requests that one client sends one shard together. They are admitted and charged for as one.
class Run {
 public:
  Run(Window& window, routing::ShardId shard, const Demand& demand, Duration budget, Time now)
      : each_(demand.each),
        left_(budget),
        window_(window),
        shard_(shard),
        client_(demand.client),
        kind_(demand.kind),
        demanded_(demand.requests),
        expected_reply_bytes_(demand.reply_bytes),
        forecast_(budget),
        sent_(now) {}

  Window& window() const { return window_; }
  routing::ShardId shard() const { return shard_; }
  uint64_t client() const { return client_; }

  // The next three may be called only while the run is open.
  Duration cost_of(bool is_slow, size_t bytes) const {
    return each_[is_slow] + time_to_move(bytes);
  }
  bool has_room_for(Duration cost) const { return cost <= left_; }
  void add(bool is_slow, size_t bytes, Duration cost) {
    left_ -= cost;
    request_bytes_ += bytes;
    ++requests_[is_slow];
    ++owed_;
  }

  // Each of these ends the run, if it was the last thing that the run waited for.
  void on_reply(size_t bytes, bool unanswered) {
    reply_bytes_ += bytes;
    is_lost_ |= unanswered;
    if (--owed_ == 0) end();
  }
  // A timed run has a TIME before it and another behind. Each gives Redis's clock, unless it fails.
  void expect_time() { ++owed_; }
  void on_time(std::optional<Micros> time);

 private:
  friend Window;
  using List = std::list<Run, PoolAllocator<Run>>;

  void end();

  BySlowness<Duration> each_;
  Duration left_;
  BySlowness<uint32_t> requests_{};
  uint32_t owed_ = 1;  // Replies still to come, plus one while the run is open.
  size_t request_bytes_ = 0;
  size_t reply_bytes_ = 0;
  bool is_lost_ = false;

  Window& window_;
  routing::ShardId shard_;
  uint64_t client_;
  uint64_t kind_;
  size_t demanded_;
  size_t expected_reply_bytes_;  // For each request while the run is open; afterwards, for all.
  Duration forecast_;            // While the run is open, this is its budget.
  Duration ahead_{};             // The work that was in flight when it was sent.
  Time sent_;
  List::iterator place_;
  FairQueue::AccountPtr account_;  // Null while nothing is known of its client.
  std::optional<Micros> began_;
  std::optional<Duration> redis_time_;
  uint8_t times_heard_ = 0;
  bool is_light_ = false;
  bool is_charged_ = false;
  bool is_measured_ = false;
  bool has_sequel_ = false;  // Its client has more to send.
  bool holds_room_ = false;
  bool is_overdue_ = false;
};

}  // namespace heatsink::proxy
