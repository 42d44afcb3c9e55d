#include "heatsink/base/glob.h"

#include <algorithm>

namespace heatsink {
namespace {

// `at` is just past the '[', and ends up past the ']'.
bool set_matches(std::string_view pattern, size_t& at, unsigned char c) {
  const bool negated = at < pattern.size() && pattern[at] == '^';
  bool found = false;
  for (at += negated ? 1 : 0; at < pattern.size() && pattern[at] != ']'; ++at) {
    const bool escaped = pattern[at] == '\\' && at + 1 < pattern.size();
    const auto first = static_cast<unsigned char>(pattern[at += escaped ? 1 : 0]);
    const bool is_range = !escaped && at + 2 < pattern.size() && pattern[at + 1] == '-';
    const auto last = static_cast<unsigned char>(pattern[at += is_range ? 2 : 0]);
    found = found || (c >= std::min(first, last) && c <= std::max(first, last));
  }
  at = std::min(at + 1, pattern.size());
  return found != negated;
}

// Whether the element at `at`, which isn't a star, matches `c`. Moves past it either way.
bool element_matches(std::string_view pattern, size_t& at, char c) {
  const char first = pattern[at++];
  if (first == '?') return true;
  if (first == '[') return set_matches(pattern, at, c);
  return c == (first == '\\' && at < pattern.size() ? pattern[at++] : first);
}

}  // namespace

bool glob_matches(std::string_view pattern, std::string_view text) {
  size_t at = 0;
  size_t after_star = 0;  // Only the last star ever needs to take more.
  size_t star_took = 0;
  for (size_t i = 0; i < text.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      after_star = ++at;
      star_took = i;
      if (at == pattern.size()) return true;
    } else if (at < pattern.size() && element_matches(pattern, at, text[i])) {
      ++i;
    } else if (after_star == 0) {
      return false;
    } else {
      at = after_star;
      i = ++star_took;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

}  // namespace heatsink
