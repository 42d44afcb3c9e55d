#include "heatsink/hot/policies.h"

#include <algorithm>

#include "heatsink/base/guard.h"
#include "heatsink/report/load.h"

namespace heatsink::hot {

namespace {

Thresholds thresholds_of(const config::Rule& rule, const Thresholds& otherwise) {
  return {rule.min_qps ? static_cast<double>(*rule.min_qps) : otherwise.qps,
          rule.min_busy_percent ? *rule.min_busy_percent * report::kMicrosPerPercent
                                : otherwise.micros_per_second,
          rule.min_bytes_per_second ? static_cast<double>(*rule.min_bytes_per_second)
                                    : otherwise.bytes_per_second};
}

template <typename Choose>
Thresholds each_of(const Thresholds& one, const Thresholds& other, Choose choose) {
  return {choose(one.qps, other.qps), choose(one.micros_per_second, other.micros_per_second),
          choose(one.bytes_per_second, other.bytes_per_second)};
}

}  // namespace

Policies::Policies(const config::Config& config)
    : default_{.coherent = config.consistency != config::Consistency::kEventual,
               .linearizable = config.consistency == config::Consistency::kLinearizable,
               .min_qps = static_cast<uint32_t>(config.min_qps),
               .expire = Millis(config.expire_ms),
               .thresholds = {static_cast<double>(config.min_qps),
                              config.min_busy_percent * report::kMicrosPerPercent,
                              static_cast<double>(config.min_bytes_per_second)}},
      lowest_min_qps_(default_.min_qps),
      lowest_(default_.thresholds),
      all_(config.rules) {
  std::vector<config::Rule> early;
  std::vector<config::Rule> limited;
  for (const config::Rule& rule : config.rules) {
    const auto min_qps = static_cast<uint32_t>(rule.min_qps.value_or(config.min_qps));
    lowest_min_qps_ = std::min(lowest_min_qps_, min_qps);
    lowest_ = each_of(lowest_, thresholds_of(rule, lowest_), std::ranges::min);
    if (min_qps < default_.min_qps) early.push_back(rule);
    if (rule.limit_qps) limited.push_back(rule);
  }
  has_early_ = !early.empty();
  has_limits_ = !limited.empty();
  early_ = config::RuleSet(std::move(early));
  limited_ = config::RuleSet(std::move(limited));
}

[[gnu::noinline]] Policy Policies::of(std::string_view key, int db,
                                      std::string_view command) const {
  const config::Rule* rule = all_.first_match(key, db, command);
  if (rule == nullptr) return default_;
  return {.cache = rule->cache.value_or(true),
          .coherent = rule->consistency ? rule->consistency != config::Consistency::kEventual
                                        : default_.coherent,
          .linearizable = rule->consistency
                              ? rule->consistency == config::Consistency::kLinearizable
                              : default_.linearizable,
          .min_qps = static_cast<uint32_t>(rule->min_qps.value_or(default_.min_qps)),
          .expire = rule->expire_ms ? Millis(*rule->expire_ms) : default_.expire,
          .stale = Millis(rule->stale_ms.value_or(0)),
          .thresholds = thresholds_of(*rule, default_.thresholds),
          .is_limited = rule->limit_qps.has_value(),
          .pace = rule->limit_qps ? Duration(Seconds(1)) / *rule->limit_qps : Duration()};
}

[[gnu::noinline]] Policy Policies::of(const command::Call& call, int db) const {
  Policy strictest = of(call.key(0), db, call.spec().name);
  for (size_t i = 1; i < call.key_count() && !all_.empty(); ++i) {
    const Policy other = of(call.key(i), db, call.spec().name);
    const bool coherent = guard_is_on("one coherent key makes a command coherent")
                              ? strictest.coherent || other.coherent
                              : other.coherent;
    strictest = {strictest.cache && other.cache,
                 coherent,
                 strictest.linearizable || other.linearizable,
                 std::max(strictest.min_qps, other.min_qps),
                 std::min(strictest.expire, other.expire),
                 std::min(strictest.stale, other.stale),
                 each_of(strictest.thresholds, other.thresholds, std::ranges::max),
                 strictest.is_limited || other.is_limited,
                 std::max(strictest.pace, other.pace)};
  }
  return strictest;
}

}  // namespace heatsink::hot
