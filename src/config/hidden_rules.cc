#include "heatsink/config/hidden_rules.h"

#include "heatsink/base/text.h"

namespace heatsink::config {
namespace {

// Comparing two patterns can take the product of their lengths, so longer ones count only if equal.
constexpr size_t kLongestCompared = 256;

bool covers_keys(const Rule& earlier, const Rule& later) {
  if (earlier.db && earlier.db != later.db) return false;
  if (earlier.key_id && earlier.key_id != later.key_id) return false;
  if (!earlier.match || earlier.match == later.match) return true;
  const std::string_view narrow = later.match ? std::string_view(*later.match) : "*";
  return earlier.match->size() <= kLongestCompared && glob_covers(*earlier.match, narrow);
}

// The position of the earlier rule that, with those before it, covers all of this rule's commands.
std::optional<size_t> hidden_by(std::span<const Rule> earlier, const Rule& rule) {
  std::vector<std::string> left = rule.commands;
  for (size_t i = 0; i < earlier.size(); ++i) {
    if (!covers_keys(earlier[i], rule)) continue;
    const std::vector<std::string>& taken = earlier[i].commands;
    std::erase_if(left,
                  [&](const std::string& name) { return std::ranges::count(taken, name) > 0; });
    if (taken.empty() || (left.empty() && !rule.commands.empty())) return i;
  }
  return std::nullopt;
}

std::string name_of(std::span<const Rule> rules, size_t i) {
  return concat({"rule ", std::to_string(i + 1),
                 rules[i].match ? " (\"" + printable(*rules[i].match, 64) + "\")" : ""});
}

}  // namespace

std::vector<std::string> hidden_rule_warnings(std::span<const Rule> rules) {
  std::vector<std::string> warnings;
  for (size_t i = 0; i < rules.size(); ++i) {
    if (const std::optional<size_t> earlier = hidden_by(rules.first(i), rules[i])) {
      warnings.push_back(
          concat({name_of(rules, i), " can never apply, because ", name_of(rules, *earlier),
                  " comes first and matches its keys; put the narrower rule first"}));
    }
  }
  return warnings;
}

}  // namespace heatsink::config
