#pragma once

#include <unordered_map>
#include <vector>

#include "heatsink/base/guard.h"
#include "heatsink/base/pool.h"
#include "heatsink/hot/access.h"

namespace heatsink::hot {

// The writes that have been sent and not yet answered, by key hash. Cold keys count too, since they
// can turn hot meanwhile. It tells keys apart exactly, because a blocked write may stay for hours.
class WriteLedger {
 public:
  static constexpr size_t kSlots = 16384;

  void begin(uint64_t key_hash, const Access& write) {
    Slot& slot = slots_[key_hash % kSlots];
    if (slot.writes.count == 0 && slot.displaced == 0) slot.key_hash = key_hash;
    (slot.key_hash == key_hash ? slot.writes : displace(slot, key_hash)).begin(write);
  }
  void end(uint64_t key_hash) {
    Slot& slot = slots_[key_hash % kSlots];
    slot.key_hash == key_hash ? void(--slot.writes.count) : end_displaced(slot, key_hash);
  }
  // For a write that may change any key.
  void begin_all(const Access& write) { all_keys_.begin(write); }
  void end_all() { --all_keys_.count; }

  bool has_write_to(uint64_t key_hash) const {
    return all_keys_.count > 0 || writes_to(key_hash).count > 0;
  }
  // Whether a read sent now on `lane` is sure to run after every write to the key that is out.
  bool follows_all_writes(uint64_t key_hash, const resp::Lane& lane) const {
    return (all_keys_.precede(lane) || !guard_is_on("no flight races FLUSHALL")) &&
           (writes_to(key_hash).precede(lane) || !guard_is_on("no flight races a write"));
  }

  // The lanes have new connections, so a new read may overtake any write that is still in flight.
  void forget_lanes() {
    all_keys_.lane = kSeveralLanes;
    for (Slot& slot : slots_) slot.writes.lane = kSeveralLanes;
    for (auto& [key_hash, writes] : displaced_) writes.lane = kSeveralLanes;
  }

 private:
  static constexpr uint32_t kSeveralLanes = UINT32_MAX;

  struct Writes {
    uint32_t count = 0;
    uint32_t lane = 0;

    // A read on any lane may overtake a write on a private connection.
    void begin(const Access& write) {
      const bool is_private =
          write.via == Via::kPrivate && guard_is_on("a private write is in no lane");
      const bool in_line = !is_private && (count == 0 || lane == write.lane.number());
      lane = in_line ? write.lane.number() : kSeveralLanes;
      ++count;
    }
    bool precede(const resp::Lane& on) const { return count == 0 || lane == on.number(); }
  };

  // One key has the slot. Others that hash to it are in `displaced_`, and until they have all left,
  // the slot passes to no other key. So no key is ever in both.
  struct Slot {
    uint64_t key_hash = 0;
    Writes writes;
    uint32_t displaced = 0;
  };

  [[gnu::noinline]] Writes& displace(Slot& slot, uint64_t key_hash) {
    ++slot.displaced;
    return displaced_[key_hash];
  }
  [[gnu::noinline]] void end_displaced(Slot& slot, uint64_t key_hash) {
    --slot.displaced;
    const auto entry = displaced_.find(key_hash);
    if (--entry->second.count == 0) displaced_.erase(entry);
  }
  Writes writes_to(uint64_t key_hash) const {
    const Slot& slot = slots_[key_hash % kSlots];
    if (slot.key_hash == key_hash) return slot.writes;
    const auto entry = displaced_.find(key_hash);
    return entry != displaced_.end() ? entry->second : Writes();
  }

  std::vector<Slot> slots_{kSlots};
  std::unordered_map<uint64_t, Writes, std::hash<uint64_t>, std::equal_to<>,
                     PoolAllocator<std::pair<const uint64_t, Writes>>>
      displaced_;
  Writes all_keys_;
};

}  // namespace heatsink::hot
