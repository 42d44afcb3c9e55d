#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace heatsink {

constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }

// `lower` must be in lower case already.
constexpr bool equals_ignoring_case(std::string_view text, std::string_view lower) {
  if (text.size() != lower.size()) return false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (to_lower(text[i]) != lower[i]) return false;
  }
  return true;
}

// Redis reads options, and quotes arguments in errors, as C strings.
constexpr std::string_view up_to_nul(std::string_view text) {
  return text.substr(0, text.find('\0'));
}

// Whether Redis would take `argument` for the option `lower`.
constexpr bool is_option(std::string_view argument, std::string_view lower) {
  return equals_ignoring_case(up_to_nul(argument.substr(0, lower.size() + 1)), lower);
}

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
std::string concat(std::initializer_list<std::string_view> parts);
// The number as text, rounded to a whole one.
std::string whole_text(double number);
// The number as exactly 16 hexadecimal digits.
std::string hex_of(uint64_t number);

// Removes from `text` what lies before the separator, and the separator, and returns the former.
inline std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + separator.size()));
  return part;
}

// An integer in the one spelling that Redis accepts: no plus sign, blanks or leading zeros.
std::optional<int64_t> parse_integer(std::string_view text);

// Users' bytes as one line of valid UTF-8: anything unprintable becomes \xNN, and "..." stands for
// whatever lies past `max_bytes`.
std::string printable(std::string_view bytes, size_t max_bytes = 128);

}  // namespace heatsink
