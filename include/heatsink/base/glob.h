#pragma once

#include <string_view>

namespace heatsink {

// Redis's patterns, as in KEYS: *, ?, [a-c], [^a] and \ to escape. At worst it takes time
// proportional to the product of the two lengths.
bool glob_matches(std::string_view pattern, std::string_view text);

// True only if `wide` matches every text that `narrow` does. It may miss an unusual such pair.
bool glob_covers(std::string_view wide, std::string_view narrow);

// What every text that the pattern matches must begin with.
inline std::string_view glob_prefix(std::string_view pattern) {
  return pattern.substr(0, pattern.find_first_of("*?[\\"));
}

}  // namespace heatsink
