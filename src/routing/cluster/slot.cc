#include "heatsink/routing/cluster/slot.h"

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "heatsink/base/text.h"

namespace heatsink::routing {
namespace {

// CRC-16/XMODEM. Table n has the CRC of each byte with n zeros behind it, so that one step can take
// four bytes.
constexpr std::array<std::array<uint16_t, 256>, 4> kCrcTables = [] {
  std::array<std::array<uint16_t, 256>, 4> tables{};
  for (size_t byte = 0; byte < 256; ++byte) {
    size_t crc = byte << 8;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc & 0x8000) != 0 ? crc << 1 ^ 0x1021 : crc << 1;
      table[byte] = static_cast<uint16_t>(crc);
    }
  }
  return tables;
}();

}  // namespace

[[gnu::flatten]] Slot slot_of(std::string_view key) {
  const std::string_view tag = tag_of(key, "{}");
  const auto* at = reinterpret_cast<const uint8_t*>(tag.data());
  size_t crc = 0;
  for (const uint8_t* end = at + (tag.size() & ~size_t{3}); at != end; at += 4) {
    crc = kCrcTables[3][crc >> 8 ^ at[0]] ^ kCrcTables[2][(crc & 0xff) ^ at[1]] ^
          kCrcTables[1][at[2]] ^ kCrcTables[0][at[3]];
  }
  for (const uint8_t byte : std::span(at, tag.size() % 4))
    crc = (crc << 8 & 0xffff) ^ kCrcTables[0][crc >> 8 ^ byte];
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
