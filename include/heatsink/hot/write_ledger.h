#pragma once

#include <cstdint>
#include <vector>

#include "heatsink/resp/lane.h"

namespace heatsink::hot {

// The writes that have been sent and not yet answered, by key hash. Cold keys count too, since they
// can turn hot meanwhile. Keys that share a slot only make each other more cautious.
class WriteLedger {
 public:
  void begin(uint64_t key_hash, resp::Lane lane) {
    Slot& slot = slots_[key_hash % kSlots];
    slot.lane = slot.writes++ == 0 || slot.lane == code(lane) ? code(lane) : kSeveralLanes;
  }
  void end(uint64_t key_hash) { --slots_[key_hash % kSlots].writes; }

  // Whether a read sent now on `lane` is sure to run after every write to the key that is out.
  bool follows_all_writes(uint64_t key_hash, resp::Lane lane) const {
    const Slot& slot = slots_[key_hash % kSlots];
    return slot.writes == 0 || (slot.lane == code(lane) && slot.lane != kSeveralLanes);
  }

  // The lanes have new connections, so what is out on the old ones is ordered against nothing.
  void forget_lanes() {
    for (Slot& slot : slots_) slot.lane = kSeveralLanes;
  }

 private:
  static constexpr size_t kSlots = 32768;
  static constexpr uint32_t kSeveralLanes = UINT32_MAX;

  struct Slot {
    uint32_t writes = 0;
    uint32_t lane = 0;
  };

  static uint32_t code(resp::Lane lane) {
    return static_cast<uint32_t>(lane.db) << 1 | static_cast<uint32_t>(lane.protocol);
  }

  std::vector<Slot> slots_{kSlots};
};

}  // namespace heatsink::hot
