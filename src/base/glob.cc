#include "heatsink/base/glob.h"

#include <algorithm>
#include <climits>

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

// Whether the element of `wide` at `at` matches each byte that the one of `narrow` at `i` does.
// That one may be a star, and then it doesn't. Moves past both.
bool element_covers(std::string_view wide, size_t& at, std::string_view narrow, size_t& i) {
  if (std::string_view("*?[\\").find(narrow[i]) == std::string_view::npos)
    return element_matches(wide, at, narrow[i++]);
  const size_t wide_start = at;
  const size_t narrow_start = i;
  if (narrow[i] == '*') return false;
  for (int c = 0; c <= UCHAR_MAX; ++c) {
    const bool is_in_wide = element_matches(wide, at = wide_start, static_cast<char>(c));
    if (element_matches(narrow, i = narrow_start, static_cast<char>(c)) && !is_in_wide)
      return false;
  }
  return true;
}

// `matches(at, i)` compares the pattern's element at `at` with the text's at `i`, and moves past
// both if they match. `skip(i)` gives the position behind the text's element.
template <typename Matches, typename Skip>
bool walk(std::string_view pattern, size_t text_size, Matches matches, Skip skip) {
  size_t at = 0;
  size_t after_star = 0;  // Only the last star ever needs to take more.
  size_t star_took = 0;
  for (size_t i = 0; i < text_size;) {
    if (at < pattern.size() && pattern[at] == '*') {
      after_star = ++at;
      star_took = i;
      if (at == pattern.size()) return true;
    } else if (at >= pattern.size() || !matches(at, i)) {
      if (after_star == 0) return false;
      at = after_star;
      i = star_took = skip(star_took);
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

}  // namespace

bool glob_matches(std::string_view pattern, std::string_view text) {
  return walk(
      pattern, text.size(),
      [&](size_t& at, size_t& i) { return element_matches(pattern, at, text[i++]); },
      [](size_t i) { return i + 1; });
}

bool glob_covers(std::string_view wide, std::string_view narrow) {
  const auto skip = [narrow](size_t i) {
    element_matches(narrow, i, 0);
    return i;
  };
  return walk(
      wide, narrow.size(),
      [&](size_t& at, size_t& i) { return element_covers(wide, at, narrow, i); }, skip);
}

}  // namespace heatsink
