#pragma once

#include <cstddef>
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
  const auto digit = [at](size_t i) { return static_cast<size_t>(at[i] - '0'); };
  if (end - at < 6 || *at != type || digit(1) > 9) return {};
  if (is_crlf(at + 2)) return {at + 4, digit(1)};
  if (digit(1) == 0 || digit(2) > 9) return {};
  const size_t two_digits = 10 * digit(1) + digit(2);
  if (is_crlf(at + 3)) return {at + 5, two_digits};
  return digit(3) <= 9 && is_crlf(at + 4) ? ShortLine{at + 6, 10 * two_digits + digit(3)}
                                          : ShortLine();
}

// Where the whole bulk string that this line starts ends; null if it isn't one, or not yet.
inline const char* end_of_bulk(ShortLine line, const char* end) {
  if (line.next == nullptr || static_cast<size_t>(end - line.next) < line.number + 2)
    return nullptr;
  return is_crlf(line.next + line.number) ? line.next + line.number + 2 : nullptr;
}

}  // namespace heatsink::resp
