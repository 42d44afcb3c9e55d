#pragma once

#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/config/config.h"
#include "heatsink/config/rule_set.h"

namespace heatsink::hot {

// Above any of these, a key, a command or a kind of command is hot.
struct Thresholds {
  double qps = 0;
  double micros_per_second = 0;  // A share of the shard's time.
  double bytes_per_second = 0;

  bool operator==(const Thresholds&) const = default;
};

// How one command is cached.
struct Policy {
  bool cache = true;
  bool coherent = true;       // It is false only for eventual consistency.
  bool linearizable = false;  // Replies are shared, and never kept.
  uint32_t min_qps = 0;
  Duration expire{};
  Duration stale{};
  Thresholds thresholds = {};
  bool is_limited = false;
  Duration pace{};  // The time between requests that come at exactly its limit_qps.

  bool operator==(const Policy&) const = default;
  bool keeps_like(const Policy& other) const {
    return cache == other.cache && coherent == other.coherent &&
           linearizable == other.linearizable && expire == other.expire && stale == other.stale;
  }
};

// The settings and the rules, as they bear on a key or a command.
class Policies {
 public:
  Policies() = default;
  explicit Policies(const config::Config& config);

  // With no command, it is the policy of the key as a whole.
  Policy of(std::string_view key, int db, std::string_view command) const;
  // The policy for a call. If its keys have different policies, each setting is the one that caches
  // least.
  Policy of(const command::Call& call, int db) const;
  // The number, from 1, of the rule that matches. 0 if none does.
  size_t number_of_rule(std::string_view key, int db, std::string_view command) const {
    const config::Rule* rule = all_.first_match(key, db, command);
    return rule != nullptr ? rule - all_.rules().data() + 1 : 0;
  }
  uint32_t default_min_qps() const { return default_.min_qps; }
  uint32_t lowest_min_qps() const { return lowest_min_qps_; }
  const Thresholds& lowest_thresholds() const { return lowest_; }

  // These two are asked about cold keys too, and cost nothing unless some rule could say yes.
  bool turns_hot_early(std::string_view key, int db, const command::Spec& spec) const {
    const config::Rule* rule = !has_early_ ? nullptr : governing(early_, key, db, spec);
    return rule != nullptr && rule->min_qps.value_or(default_.min_qps) < default_.min_qps;
  }
  bool has_rules() const { return !all_.empty(); }
  bool has_limits() const { return has_limits_; }
  // The rule whose limit_qps applies, or null.
  const config::Rule* limiting(std::string_view key, int db, const command::Spec& spec) const {
    const config::Rule* rule = governing(limited_, key, db, spec);
    return rule != nullptr && rule->limit_qps ? rule : nullptr;
  }

  bool operator==(const Policies& other) const {
    return default_ == other.default_ && std::ranges::equal(all_.rules(), other.all_.rules());
  }

 private:
  // The rule that governs the key, or null at once if no rule in `some` matches it.
  const config::Rule* governing(const config::RuleSet& some, std::string_view key, int db,
                                const command::Spec& spec) const {
    return some.first_match(key, db, spec.name) != nullptr ? all_.first_match(key, db, spec.name)
                                                           : nullptr;
  }

  Policy default_;
  uint32_t lowest_min_qps_ = 0;
  Thresholds lowest_;
  config::RuleSet all_;
  config::RuleSet early_;
  config::RuleSet limited_;
  bool has_early_ = false;
  bool has_limits_ = false;
};

}  // namespace heatsink::hot
