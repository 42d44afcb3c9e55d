// This instance's dealings with the others, at all its servers. See lease/circle.h.
//
// - A write is sent once the holders of its keys have dropped their replies.
// - It is acknowledged once this instance has standing where it ran, and every holder that it has
//   heard of by then has had notice. Failing that, its reply is held until Redis's own
//   invalidation must have reached them all.
// - A write that needs neither wait costs one is_clear() before it, and one after.
#pragma once

#include <map>

#include "heatsink/hot/hot_cache.h"
#include "heatsink/lease/circle.h"
#include "heatsink/proxy/request/backends.h"

namespace heatsink::proxy {

class Leases {
 public:
  // A write's keys count as being written while this lasts, though the write isn't in flight.
  struct Claim : Pooled {
    Claim(Leases& all, hot::WrittenKeys its_keys, PoolVector<routing::Place> its_places);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    const lease::KeyHashes* keys() const {
      return written.writes_to_all > 0 ? nullptr : &written.hashes;
    }

    Leases& leases;
    hot::WrittenKeys written;
    PoolVector<routing::Place> places;
  };
  enum class Step : uint8_t { kSend, kAcknowledge };

  // `ring_at` asks for a call of on_alarm().
  Leases(hot::HotCache& cache, Backends& backends, TurnClock& clock,
         std::function<void(Time)> ring_at, report::ProxyCounters& counters);
  Leases(const Leases&) = delete;
  Leases& operator=(const Leases&) = delete;
  ~Leases();

  // Call it whenever the servers or the settings have changed. Until the first call, the instance
  // acts as if it were alone. With `eager`, it may connect to servers that no client has needed
  // yet.
  void follow_servers(bool eager);
  void on_keys_moved(size_t slot);
  // Gives up its leases, so that no other instance waits for this one after it has gone.
  void retire();
  void on_alarm();

  // Whether a write to these keys, at these places, has nothing to wait for.
  bool is_clear(const routing::Place& place, uint64_t key_hash) {
    return host_.clock.now() < all_clear_until_ || is_clear_after_all(place, key_hash);
  }
  bool is_clear(std::span<const routing::Place> places);
  bool may_take(Step step, const Claim& claim);
  // Calls `then` once the step may be taken or, for a reply, has been waited for long enough.
  uint64_t wait(Step step, const Claim& claim, std::function<void()> then);
  void cancel(uint64_t wait) { waits_.erase(wait); }

  void read_status(routing::ShardId shard, report::BackendStatus& status) const;

 private:
  struct Seat {
    routing::ShardId shard;
    std::unique_ptr<lease::Circle> circle;
  };
  struct Wait {
    Step step;
    const Claim& claim;
    Time until;
    std::function<void()> then;
  };
  using Counts = std::unordered_map<uint64_t, uint32_t, std::hash<uint64_t>, std::equal_to<>,
                                    PoolAllocator<std::pair<const uint64_t, uint32_t>>>;

  bool is_clear_after_all(routing::Place place, uint64_t key_hash);
  void review();
  bool has_standing(routing::Place place);
  bool has_standing(lease::Circle* circle);
  lease::Circle* circle_at(routing::ShardId shard) const;
  lease::Circle* circle_of(routing::Place place) const;
  bool is_leased(const Claim& claim) const;
  hot::Term term_for(const hot::HotCommand& command, Time to_be_heard);
  void ring_at(Time time);
  void resume();

  hot::HotCache& cache_;
  Backends& backends_;
  const routing::Topology& topology_ = backends_.topology;
  report::ProxyCounters& counters_;
  std::function<void(Time)> ring_at_;
  lease::Host host_;
  Counts leased_;  // For each key, at how many servers another instance leases it.
  Counts claimed_;
  uint32_t claims_to_all_ = 0;
  std::vector<Seat> seats_;  // In the order of the shards.
  std::map<uint64_t, Wait> waits_;
  uint64_t waits_begun_ = 0;
  Time alarm_at_ = Time::max();
  // Until this time the instance has standing at every server, and no other instance has a lease.
  Time all_clear_until_;
  Time review_at_;
  std::vector<Time> moved_at_;  // By slot.
};

}  // namespace heatsink::proxy
