#pragma once

#include <algorithm>
#include <vector>

#include "heatsink/base/hash.h"
#include "heatsink/hot/access.h"

namespace heatsink::hot {

// Keeps a client from seeing a value and then an older one. While it waits for a read of a key,
// its next read of that key may only use a reply that Redis was asked for no earlier.
// Pairs of client and key that share a slot only cause an extra fill.
class ReadHorizon {
 public:
  // The access will be answered with what the request numbered `fetched_by` reads. It is
  // `forced` if that request is sent only because of this horizon.
  void note(const Access& access, uint64_t key_hash, Ticket fetched_by, bool forced) {
    Slot& slot = slots_[index(access, key_hash)];
    if (fetched_by == access.ticket) slot.forced_in_a_row = forced ? slot.forced_in_a_row + 1 : 0;
    slot.asked = access.ticket;
    slot.fetched_by = std::max(slot.fetched_by, fetched_by);
  }

  // Two commands on one key can force each other's fills for as long as a pipeline never drains.
  // Returns true, once, when that seems to be happening.
  bool detect_loop(const Access& access, uint64_t key_hash) {
    uint32_t& forced = slots_[index(access, key_hash)].forced_in_a_row;
    return forced >= kLoopLength && std::exchange(forced, 0) > 0;
  }

  // The earliest request whose reply this access may use.
  Ticket earliest_usable(const Access& access, uint64_t key_hash) const {
    const Slot& slot = slots_[index(access, key_hash)];
    return slot.asked >= access.oldest_unanswered ? slot.fetched_by : 0;
  }

 private:
  static constexpr size_t kSlots = 16384;
  static constexpr uint32_t kLoopLength = 8;

  struct Slot {
    Ticket asked = 0;
    Ticket fetched_by = 0;
    uint32_t forced_in_a_row = 0;
  };

  static size_t index(const Access& access, uint64_t key_hash) {
    return (key_hash + scramble(access.client_id)) % kSlots;
  }

  std::vector<Slot> slots_{kSlots};
};

}  // namespace heatsink::hot
