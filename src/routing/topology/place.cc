#include "heatsink/routing/topology/place.h"

#include <cstring>

namespace heatsink::routing {
namespace {

// Most keys are short and have no tag, and a call of memchr would take longer than this.
bool may_have(std::string_view key, char byte) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  const auto zeros_at = [&](size_t at) {
    uint64_t word = 0;
    std::memcpy(&word, &key[at], sizeof word);
    word ^= kOnes * static_cast<uint8_t>(byte);
    return (word - kOnes) & ~word;
  };
  if (key.size() < 8 || key.size() > 24) return true;
  return ((zeros_at(0) | zeros_at(key.size() / 2 - 4) | zeros_at(key.size() - 8)) & kOnes << 7) !=
         0;
}

[[gnu::noinline]] std::string_view find_tag(std::string_view key, std::string_view brackets) {
  const size_t open = key.find(brackets[0]);
  if (open == std::string_view::npos) return key;
  const size_t close = key.find(brackets[1], open + 1);
  if (close == std::string_view::npos || close == open + 1) return key;
  return key.substr(open + 1, close - open - 1);
}

}  // namespace

std::string_view tag_of(std::string_view key, std::string_view brackets) {
  return brackets.empty() || !may_have(key, brackets[0]) ? key : find_tag(key, brackets);
}

}  // namespace heatsink::routing
