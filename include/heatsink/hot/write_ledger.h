#pragma once

#include <cstdint>
#include <vector>

#include "heatsink/hot/access.h"
#include "heatsink/hot/guard.h"

namespace heatsink::hot {

// The writes that have been sent and not yet answered, by key hash. Cold keys count too, since they
// can turn hot meanwhile. Keys that share a slot only make each other more cautious.
class WriteLedger {
 public:
  static constexpr size_t kSlots = 32768;

  void begin(uint64_t key_hash, const Access& write) { slots_[key_hash % kSlots].begin(write); }
  void end(uint64_t key_hash) { --slots_[key_hash % kSlots].writes; }
  // For a write that may change any key.
  void begin_all(const Access& write) { all_keys_.begin(write); }
  void end_all() { --all_keys_.writes; }

  // Whether a read sent now on `lane` is sure to run after every write to the key that is out.
  bool follows_all_writes(uint64_t key_hash, const resp::Lane& lane) const {
    return (all_keys_.precedes(lane) || !guard_is_on("no flight races FLUSHALL")) &&
           (slots_[key_hash % kSlots].precedes(lane) || !guard_is_on("no flight races a write"));
  }

  // The lanes have new connections, so a new read may overtake any write that is still in flight.
  void forget_lanes() {
    all_keys_.lane = kSeveralLanes;
    for (Slot& slot : slots_) slot.lane = kSeveralLanes;
  }

 private:
  static constexpr uint32_t kSeveralLanes = UINT32_MAX;

  struct Slot {
    uint32_t writes = 0;
    uint32_t lane = 0;

    // A read on any lane may overtake a write on a private connection.
    void begin(const Access& write) {
      const bool is_private =
          write.via == Via::kPrivate && guard_is_on("a private write is in no lane");
      const bool in_line = !is_private && (writes == 0 || lane == write.lane.number());
      lane = in_line ? write.lane.number() : kSeveralLanes;
      ++writes;
    }
    bool precedes(const resp::Lane& on) const {
      return writes == 0 || (lane == on.number() && lane != kSeveralLanes);
    }
  };

  std::vector<Slot> slots_{kSlots};
  Slot all_keys_;
};

}  // namespace heatsink::hot
