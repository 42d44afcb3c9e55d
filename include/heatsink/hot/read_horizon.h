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
  // The access will be answered with what the request numbered `fetched_by` reads.
  void note(const Access& access, uint64_t key_hash, Ticket fetched_by) {
    Slot& slot = slots_[index(access, key_hash)];
    slot = {access.ticket, std::max(slot.fetched_by, fetched_by)};
  }

  // The earliest request whose reply this access may use.
  Ticket earliest_usable(const Access& access, uint64_t key_hash) const {
    const Slot& slot = slots_[index(access, key_hash)];
    return slot.asked >= access.oldest_unanswered ? slot.fetched_by : 0;
  }

 private:
  static constexpr size_t kSlots = 16384;

  struct Slot {
    Ticket asked = 0;
    Ticket fetched_by = 0;
  };

  static size_t index(const Access& access, uint64_t key_hash) {
    return (key_hash + scramble(access.client_id)) % kSlots;
  }

  std::vector<Slot> slots_{kSlots};
};

}  // namespace heatsink::hot
