#pragma once

#include <array>
#include <span>
#include <vector>

#include "heatsink/config/rule.h"

namespace heatsink::config {

// Finds the first rule that matches a key, without trying each. For every byte that a key may have
// near its start or its end, a bit mask says which of 64 rules are still possible.
class RuleSet {
 public:
  RuleSet() = default;
  explicit RuleSet(std::vector<Rule> rules);

  bool empty() const { return rules_.empty(); }
  std::span<const Rule> rules() const { return rules_; }
  // Returns null if no rule matches.
  const Rule* first_match(std::string_view key, int db, std::string_view command = {}) const;

 private:
  using ByteMasks = std::array<uint64_t, 256>;
  struct Group {
    uint64_t all = 0;
    std::vector<ByteMasks> from_start;
    std::vector<ByteMasks> from_end;
  };

  std::vector<Rule> rules_;
  std::vector<Group> groups_;
};

}  // namespace heatsink::config
