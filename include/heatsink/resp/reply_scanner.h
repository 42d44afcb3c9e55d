#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "heatsink/base/text.h"
#include "heatsink/resp/short_line.h"

namespace heatsink::resp {

// Finds the end of each RESP2 or RESP3 reply in one backend's output. It keeps a count and no
// stack, so nesting costs nothing.
class ReplyScanner {
 public:
  static constexpr size_t kIncomplete = 0;
  static constexpr size_t kMalformed = SIZE_MAX;

  // The size of the reply that `input` starts with. After kIncomplete, call again with the same
  // bytes and more.
  [[gnu::always_inline]] size_t scan(std::string_view input) {
    if (missing_values_ != 1 || checked_bytes_ != 0) return scan_any(input);
    constexpr std::string_view kUsualStatus = "+OK\r\n";
    const char* next = end_of_bulk(read_short_line('$', input.begin(), input.end()), input.end());
    if (next == nullptr) next = read_short_line(':', input.begin(), input.end()).next;
    // Compared byte by byte, because starts_with() would not be inlined here.
    if (next == nullptr &&
        (input.size() < kUsualStatus.size() ||
         std::memcmp(input.data(), kUsualStatus.data(), kUsualStatus.size()) != 0))
      return scan_any(input);
    aggregates_ = 0;
    return next != nullptr ? next - input.begin() : kUsualStatus.size();
  }
  // How many aggregates the last whole reply had, which bounds its depth.
  size_t aggregates() const { return aggregates_; }
  // After kIncomplete, for a reply that isn't wanted: returns how many bytes need not come again.
  size_t forget_checked() { return std::exchange(checked_bytes_, 0); }

 private:
  size_t scan_any(std::string_view input);

  size_t checked_bytes_ = 0;
  uint64_t missing_values_ = 1;
  size_t aggregates_ = 0;
};

// Removes the first value from `input` and returns it, unless it is incomplete or malformed.
inline std::string_view take_if_whole(std::string_view& input) {
  const size_t size = ReplyScanner().scan(input);
  const std::string_view value = input.substr(0, size == ReplyScanner::kMalformed ? 0 : size);
  input.remove_prefix(value.size());
  return value;
}

// The functions below need a reply that a scanner has accepted.

// Whether any value lies within more than `levels` aggregates.
bool nests_deeper(std::string_view reply, size_t levels);

inline bool is_error(std::string_view reply) { return reply[0] == '-' || reply[0] == '!'; }

// Redis says these to nearly every command for a while, so they tell nothing about the command.
inline bool is_passing_refusal(std::string_view reply) {
  return reply.starts_with("-BUSY ") || reply.starts_with("-LOADING ") ||
         reply.starts_with("-MASTERDOWN ");
}

// The first line without its type and CRLF: an error's text, an integer, or a length.
inline std::string_view first_line(std::string_view reply) {
  return reply.substr(1, reply.find('\r') - 1);
}

inline bool is_null(std::string_view reply) {
  return reply[0] == '_' || reply == "$-1\r\n" || reply == "*-1\r\n";
}

// An integer's value or an aggregate's size; -1 for a null.
inline int64_t number_in(std::string_view reply) {
  return parse_integer(first_line(reply)).value_or(-1);
}

// The bytes of a bulk or verbatim string, and nothing for any other reply.
inline std::string_view text_in(std::string_view reply) {
  if ((reply[0] != '$' && reply[0] != '=') || is_null(reply)) return {};
  const std::string_view text = reply.substr(reply.find('\n') + 1, number_in(reply));
  return text.substr(reply[0] == '=' ? std::min<size_t>(4, text.size()) : 0);
}

// The elements of an aggregate, for take_value().
inline std::string_view elements_of(std::string_view reply) {
  return reply.substr(reply.find('\n') + 1);
}

// Removes the first value from `values`, which isn't empty, and returns it.
inline std::string_view take_value(std::string_view& values) {
  const char* end = end_of_bulk(read_short_line('$', values.begin(), values.end()), values.end());
  const std::string_view value = end != nullptr ? std::string_view(values.begin(), end)
                                                : values.substr(0, ReplyScanner().scan(values));
  values.remove_prefix(value.size());
  return value;
}

}  // namespace heatsink::resp
