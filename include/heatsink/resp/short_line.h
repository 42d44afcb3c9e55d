#pragma once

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

[[gnu::always_inline]] inline ShortLine read_short_line(char type, const char* at,
                                                        const char* end) {
  const auto digit_at = [at](size_t i) { return size_t{static_cast<uint8_t>(at[i])} - '0'; };
  if (end - at < 6 || *at != type) return {};
  size_t number = digit_at(1);
  if (is_crlf(at + 2)) return number <= 9 ? ShortLine{at + 4, number} : ShortLine();
  if (number - 1 > 8 || digit_at(2) > 9) return {};
  number = 10 * number + digit_at(2);
  if (is_crlf(at + 3)) return {at + 5, number};
  return digit_at(3) <= 9 && is_crlf(at + 4) ? ShortLine{at + 6, 10 * number + digit_at(3)}
                                             : ShortLine();
}

// Where the whole bulk string that this line starts ends; null if it isn't one, or not yet.
inline const char* end_of_bulk(ShortLine line, const char* end) {
  if (line.next == nullptr || line.number + 2 > static_cast<size_t>(end - line.next)) [[unlikely]]
    return nullptr;
  return is_crlf(line.next + line.number) ? line.next + line.number + 2 : nullptr;
}

}  // namespace heatsink::resp
