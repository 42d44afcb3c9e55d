#pragma once

#include <string>
#include <string_view>

#include "heatsink/routing/topology/place.h"

namespace heatsink::routing {

constexpr size_t kSlotCount = 16384;

constexpr size_t index_of(Slot slot) { return static_cast<size_t>(slot); }

// As CLUSTER KEYSLOT says.
Slot slot_of(std::string_view key);

// `prefix`, and then a hash tag that leads to the slot.
std::string name_in(Slot slot, std::string_view prefix);

}  // namespace heatsink::routing
