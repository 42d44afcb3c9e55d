#include "heatsink/routing/cluster/slot.h"

#include <array>
#include <cstdint>
#include <vector>

#include "heatsink/base/text.h"

namespace heatsink::routing {
namespace {

// CRC-16/XMODEM.
constexpr std::array<uint16_t, 256> kCrcTable = [] {
  std::array<uint16_t, 256> table{};
  for (size_t byte = 0; byte < table.size(); ++byte) {
    size_t crc = byte << 8;
    for (int bit = 0; bit < 8; ++bit) crc = (crc & 0x8000) != 0 ? crc << 1 ^ 0x1021 : crc << 1;
    table[byte] = static_cast<uint16_t>(crc);
  }
  return table;
}();

}  // namespace

Slot slot_of(std::string_view key) {
  uint16_t crc = 0;
  for (const char c : tag_of(key, "{}"))
    crc = crc << 8 ^ kCrcTable[crc >> 8 ^ static_cast<uint8_t>(c)];
  return static_cast<Slot>(crc % kSlotCount);
}

std::string name_in(Slot slot, std::string_view prefix) {
  static const std::vector<uint32_t> tags = [] {
    std::vector<uint32_t> found(kSlotCount);
    for (uint32_t tag = 1, missing = kSlotCount; missing > 0; ++tag) {
      uint32_t& known = found[index_of(slot_of(std::to_string(tag)))];
      missing -= known == 0 ? 1 : 0;
      known = tag;
    }
    return found;
  }();
  return concat({prefix, "{", std::to_string(tags[index_of(slot)]), "}"});
}

}  // namespace heatsink::routing
