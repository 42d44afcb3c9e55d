#pragma once

#include <bitset>
#include <cstddef>
#include <string_view>

namespace heatsink::routing {

// What keys must have in common for one command to name them all: a shard's number or, in a
// cluster, kFirstSlot and up for the hash slots.
using Place = size_t;
constexpr Place kFirstSlot = 1 << 16;
constexpr bool is_slot(Place place) { return place >= kFirstSlot; }

constexpr size_t kSlotCount = 16384;
using SlotSet = std::bitset<kSlotCount>;

// The key's hash tag, or all of it if it has none. `brackets` is two characters, or none.
std::string_view tag_of(std::string_view key, std::string_view brackets);
// As CLUSTER KEYSLOT says.
size_t slot_of(std::string_view key);

}  // namespace heatsink::routing
