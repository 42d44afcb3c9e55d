#include "heatsink/hot/cost/prefix_finder.h"

#include <algorithm>
#include <bit>

#include "heatsink/base/hash.h"

namespace heatsink::hot {
namespace {

constexpr size_t kLongestPrefix = 96;
constexpr int kMostWords = 3;
// About 32 different words set this many of the 64 bits.
constexpr int kBitsOfManyWords = 26;

bool is_separator(char c) { return c == ':' || c == '/' || c == '|' || c == '#'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_word(char c) { return !is_digit(c) && static_cast<uint8_t>(c) >= ' ' && c != '\x7f'; }

// Such as "v2" and "db0", or the "1" in Django's ":1:".
bool is_version(std::string_view part, std::string_view before) {
  return !part.empty() && part.size() <= 3 && is_digit(part.back()) &&
         std::all_of(part.begin(), part.end() - 1, is_in_word) &&
         (part.size() > 1 || before == ":");
}

// The word that an id is joined to, as in "user_42", "sess.9f3a" and "tenant7".
std::string_view word_before_id(std::string_view part) {
  const std::string_view word(part.begin(), std::ranges::find_if_not(part, is_in_word));
  if (word.size() == part.size()) return {};
  // The letters up to "f" may well be the start of an id.
  const auto is_no_id = [](std::string_view text) {
    return text.find_first_not_of("abcdefABCDEF_-.{") != std::string_view::npos;
  };
  const std::string_view joined = word.substr(0, word.find_last_of("_-.") + 1);
  if (is_no_id(joined)) return joined;
  const bool has_number = std::ranges::all_of(part.substr(word.size()), is_digit);
  return has_number && is_no_id(word) ? word : "";
}

}  // namespace

std::string_view PrefixFinder::prefix_of(std::string_view key) {
  key = key.substr(0, kLongestPrefix);
  std::string_view prefix = key.substr(0, 0);
  int words = 0;
  while (words < kMostWords) {
    const std::string_view rest = key.substr(prefix.size());
    const std::string_view part(rest.begin(), std::ranges::find_if(rest, is_separator));
    const bool is_word = std::ranges::all_of(part, is_in_word);
    if (part.size() == rest.size() || (!is_word && !is_version(part, prefix)))
      return words > 0 ? prefix : key.substr(0, prefix.size() + word_before_id(part).size());
    if (words > 0 && is_one_of_many(prefix, part)) break;
    words += is_word && !part.empty() ? 1 : 0;
    prefix = key.substr(0, prefix.size() + part.size() + 1);
  }
  return prefix;
}

bool PrefixFinder::is_one_of_many(std::string_view prefix, std::string_view word) {
  const uint64_t id = hash_bytes(prefix, 0);
  Followers& known = followers_[id % followers_.size()];
  // Another prefix in the same entry only wears it down, so that a rare prefix can't make a busy
  // one splinter.
  if (known.prefix != id && (known.words &= known.words - 1) != 0) return false;
  known = {id, known.words | uint64_t{1} << hash_bytes(word, 0) % 64};
  return std::popcount(known.words) >= kBitsOfManyWords;
}

}  // namespace heatsink::hot
