#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "heatsink/config/config.h"
#include "heatsink/hot/hot_command.h"
#include "heatsink/hot/read_horizon.h"
#include "heatsink/hot/write_ledger.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/reply.h"

namespace heatsink::hot {

// What to do with a request.
struct Decision {
  enum class Action : uint8_t {
    kForward,      // Send it to Redis.
    kHit,          // Answer with `reply`.
    kHitAndRenew,  // The same, and launch it as a backup_req.
    kJoin,         // Wait for `flight`.
    kFill,         // Launch it as a flight, and wait for that.
    kWait,         // Ask again once the client's earlier requests are answered.
  };

  Action action = Action::kForward;
  bool sampled = false;
  HotCommand* command = nullptr;  // Null if it is cold.
  const SharedBytes* reply = nullptr;
  Flight* flight = nullptr;

  bool spares_redis() const { return action != Action::kForward && action != Action::kFill; }
};

// The hot commands that are cached, their replies, and the state that keeps those right:
// - Sending a write drops its keys' replies and disowns their flights. A disowned flight answers
//   those who already wait for it, takes no more, and isn't stored.
// - No flight is launched that a write on another connection could overtake.
// - Whatever of an admitted command goes to Redis is a flight, or else drops the stored reply. So
//   that reply is never older than one a client has had.
class HkcMap {
 public:
  explicit HkcMap(report::CacheCounters& counters) : counters_(counters) {}

  void configure(const config::Config& config);

  void admit_if_room(HotCommand& command);
  void evict(HotCommand& command);
  // Admits from the front of `ranked` while the limits allow, and evicts the rest.
  void elect(std::span<HotCommand* const> ranked);

  // `command` is admitted, and is what `access` asks for.
  Decision look_up(HotCommand& command, const Access& access, Time now);
  void launch(HotCommand& command, const Access& access, Flight& flight, Time now);
  void land(HotCommand& command, const Flight& flight, const resp::Reply& reply, Time now);

  bool empty() const { return counters_.entries == 0; }
  // A read of the key is going to Redis, and not as a flight.
  void note_forwarded(const Access& access, uint64_t key_hash) {
    if (may_hold(key_hash)) horizon_.note(access, key_hash, access.ticket, false);
  }

  // These two do nothing if consistency is eventual.
  void invalidate(uint64_t key_hash, Time now);
  void invalidate_all() {
    if (coherent_) drop_all();
  }
  void drop_key(uint64_t key_hash);
  void drop_all();
  WriteLedger& ledger() { return ledger_; }

 private:
  static constexpr size_t kFilterSlots = 16384;

  bool may_hold(uint64_t key_hash) const { return key_filter_[key_hash % kFilterSlots] > 0; }
  Ticket earliest_usable(const HotCommand& command, const Access& access) const;
  bool can_launch(const HotCommand& command, resp::Lane lane) const;
  void note_waiting(const HotCommand& command, const Access& access, Ticket fetched_by,
                    bool forced);
  void drop(CachedReply& reply);
  bool drop_and_disown(HotCommand& command);

  report::CacheCounters& counters_;
  size_t max_count_ = 0;
  size_t max_bytes_ = 0;
  Duration expire_{};
  bool coherent_ = true;

  // By key name, whatever the database: MOVE and COPY write across databases.
  std::unordered_multimap<uint64_t, HotCommand*> by_key_;
  std::vector<uint32_t> key_filter_ = std::vector<uint32_t>(kFilterSlots);
  WriteLedger ledger_;
  ReadHorizon horizon_;
  Ticket last_launched_ = 0;
};

}  // namespace heatsink::hot
