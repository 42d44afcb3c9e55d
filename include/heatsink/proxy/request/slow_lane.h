#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "heatsink/base/pool.h"
#include "heatsink/base/time.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::proxy {

// Decides how many costly requests each shard has in its queue, so that a cheap request waits
// behind about one of them however many are offered. The rest wait here, and take turns by key or
// kind.
//
// A shard may have about one round trip plus a millisecond of costly work in flight, and always one
// request. Within that, requests are spaced by what they cost: Redis answers those that arrive
// together only when it has run them all, and would then stand idle for a round trip.
class SlowLane {
  struct Shard;

 public:
  struct Demand {
    routing::ShardId shard;
    uint64_t group;  // Its requests take their turns in order. Groups share the time evenly.
    Duration time;
    size_t bytes;
  };

  // Leave for one costly request to be in flight. It ends with this object.
  struct Leave : Pooled {
    Leave(Shard& at, const Demand& its_demand);
    Leave(const Leave&) = delete;
    ~Leave();

    Shard& shard;
    Demand demand;
    uint64_t era;
  };
  using Pass = std::unique_ptr<Leave>;

  // One who may have to wait. It leaves the lane if it is destroyed.
  class Waiter {
   public:
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;
    // It may not leave the lane, or give up its pass, in this call.
    virtual void on_turn() = 0;
    Pass take_pass() { return std::move(pass_); }

   protected:
    Waiter() = default;
    ~Waiter() {
      if (waits_at_ != nullptr) waits_at_->queue.erase(place_);
    }

   private:
    friend SlowLane;
    Shard* waits_at_ = nullptr;
    std::pair<Duration, uint64_t> place_;
    Pass pass_;
  };

  // `ring_at` asks for a call of give_due_turns() at that time.
  SlowLane(TurnClock& clock, std::function<void(Time)> ring_at)
      : clock_(clock), ring_at_(std::move(ring_at)) {}

  bool has_room(routing::ShardId shard);
  // For a request that is being sent without a wait.
  Pass issue(const Demand& demand) { return std::make_unique<Leave>(at(demand.shard), demand); }
  void enqueue(Waiter& waiter, const Demand& demand);
  void give_due_turns();
  // The shard isn't answering, so no one gains by waiting for it here.
  void let_all_through(routing::ShardId shard);
  // The shard owes nothing on its shared connections. So passes that are long overdue are for
  // requests that wait for something else, such as another shard, and they no longer count.
  void write_off_overdue(routing::ShardId id);
  // The others have gone.
  void forget_all_but(const routing::ShardIds& servers);
  void set_round_trip(routing::ShardId shard, Duration round_trip) {
    at(shard).round_trip = round_trip;
  }
  size_t waiting(routing::ShardId shard) { return at(shard).queue.size(); }

 private:
  struct Waiting {
    Waiter* waiter;
    Demand demand;
  };
  // Start-time fair queuing. A request's place is the time that its group will have had by then,
  // and a number that keeps equals in order.
  using Place = std::pair<Duration, uint64_t>;
  using Queue =
      std::map<Place, Waiting, std::less<>, PoolAllocator<std::pair<const Place, Waiting>>>;
  struct Shard {
    explicit Shard(SlowLane& its_lane) : lane(its_lane) {}
    SlowLane& lane;
    Duration round_trip{};
    Duration time_in_flight{};
    size_t bytes_in_flight = 0;
    Time busy_until = {};  // When Redis should have run what is in flight, less the way there.
    uint64_t era = 0;      // Passes of an earlier one have been written off.
    size_t passes = 0;     // Of any era. They point to it.
    Queue queue = {};
    Duration served{};  // The place of the last request that had its turn.
    std::array<Duration, 256> next_place_of_group{};
  };

  Shard& at(routing::ShardId shard) { return shards_.try_emplace(shard, *this).first->second; }
  static Time room_at(const Shard& shard);
  void give_turns(Shard& shard);
  void wake_first(Shard& shard);

  TurnClock& clock_;
  std::function<void(Time)> ring_at_;
  std::map<routing::ShardId, Shard> shards_;
  uint64_t enqueued_ = 0;
};

}  // namespace heatsink::proxy
