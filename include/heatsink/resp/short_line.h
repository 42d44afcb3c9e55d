#pragma once

#include <endian.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

// The scanners' short cut for the commonest lines, such as "*3\r\n" and "$64\r\n".
namespace heatsink::resp {

inline bool is_crlf(const char* at) { return std::memcmp(at, "\r\n", 2) == 0; }

struct ShortLine {
  const char* next = nullptr;  // Null unless it is a type, one to three digits and CRLF.
  size_t number = 0;
};

// By how much each of the four bytes at `at` is above `first`, '0', CR and LF, from the lowest byte
// up.
inline uint32_t excess_over(char first, const char* at) {
  uint32_t word = 0;
  std::memcpy(&word, at, sizeof word);
  return le32toh(word) - (static_cast<uint32_t>(first) | '0' << 8 | '\r' << 16 | '\n' << 24);
}

[[gnu::always_inline]] inline ShortLine read_short_line(char type, const char* at,
                                                        const char* end) {
  if (end - at < 6) return {};
  if (const uint32_t digit = std::rotr(excess_over(type, at), 8); digit <= 9)
    return {at + 4, digit};
  if (*at != type) return {};
  if (const uint32_t two = excess_over('1', at + 1); two % 256 <= 8 && two / 256 <= 9)
    return {at + 5, 10 * (two % 256 + 1) + two / 256};
  const auto hundreds = static_cast<uint32_t>(at[1] - '1');
  const uint32_t two = excess_over('0', at + 2);
  if (hundreds > 8 || two % 256 > 9 || two / 256 > 9) return {};
  return {at + 6, 100 * (hundreds + 1) + 10 * (two % 256) + two / 256};
}

// Where the whole bulk string that this line starts ends; null if it isn't one, or not yet.
inline const char* end_of_bulk(ShortLine line, const char* end) {
  if (line.next == nullptr || line.number + 2 > static_cast<size_t>(end - line.next)) [[unlikely]]
    return nullptr;
  return is_crlf(line.next + line.number) ? line.next + line.number + 2 : nullptr;
}

}  // namespace heatsink::resp
