#include "heatsink/base/text.h"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace heatsink {
namespace {

// Controls, and the invisible characters that break or reorder a line.
bool is_unprintable(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xfeff;
}

// The length of the printable UTF-8 character that `bytes` starts with, or 0.
size_t printable_length(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes.front());
  const size_t length = std::countl_one(lead);
  if (length == 0) return is_unprintable(lead) ? 0 : 1;
  if (length == 1 || length > 4 || length > bytes.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char c : bytes.substr(1, length - 1)) {
    if ((c & 0xc0) != 0x80) return 0;
    code = code << 6 | (c & 0x3f);
  }
  constexpr std::array<uint32_t, 5> kSmallest{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool valid = code >= kSmallest[length] && code <= 0x10ffff && !surrogate;
  return valid && !is_unprintable(code) ? length : 0;
}

}  // namespace

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = to_lower(c);
  return lower;
}

std::string to_upper(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 32);
  }
  return upper;
}

std::string whole_text(double number) { return std::to_string(std::llround(number)); }

std::string hex_of(uint64_t number) {
  std::ostringstream text;
  text << std::hex << std::setfill('0') << std::setw(16) << number;
  return text.str();
}

std::string concat(std::initializer_list<std::string_view> parts) {
  std::string whole;
  for (const std::string_view part : parts) whole += part;
  return whole;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  if (text.starts_with("-0") || (text.starts_with('0') && text.size() > 1)) return std::nullopt;
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::string printable(std::string_view bytes, size_t max_bytes) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string text;
  size_t at = 0;
  while (at < bytes.size() && at < max_bytes) {
    if (const size_t length = printable_length(bytes.substr(at)); length > 0) {
      text += bytes.substr(at, length);
      at += length;
    } else {
      const auto byte = static_cast<uint8_t>(bytes[at++]);
      text += {'\\', 'x', kHex[byte >> 4], kHex[byte & 15]};
    }
  }
  if (at < bytes.size()) text += "...";
  return text;
}

}  // namespace heatsink
