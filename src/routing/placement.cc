#include "heatsink/routing/placement.h"

#include <algorithm>

namespace heatsink::routing {

Placement::Placement(const config::Config& config)
    : shard_count_(config.backends.size()), ring_(config.backends, config.hash_tag) {
  for (const config::Rule& rule : config.rules) {
    Pin& pin = pins_.emplace_back(Pin{rule});
    if (rule.backend.empty()) continue;
    pin.shard = config.find_backend(rule.backend);
    pin.rule.backend = config.backends[*pin.shard].ring_name();  // However it was spelled.
  }
  while (!pins_.empty() && (!pins_.back().shard || shard_count_ == 1)) pins_.pop_back();
}

size_t Placement::home_of(int db) const {
  for (const auto& [rule, shard] : pins_) {
    if (rule.covers(db) && rule.match.value_or("*") == "*") return shard.value_or(0);
  }
  return 0;
}

// The shard of every key that begins with `prefix`, if they are sure to share one.
std::optional<size_t> Placement::shard_of_prefix(std::string_view prefix, int db) const {
  for (const auto& [rule, shard] : pins_) {
    const std::string_view pattern = rule.match ? std::string_view(*rule.match) : "*";
    const std::string_view fixed = glob_prefix(pattern);
    if (!rule.covers(db) || (!prefix.starts_with(fixed) && !fixed.starts_with(prefix))) continue;
    if (!prefix.starts_with(fixed) || pattern.substr(fixed.size()) != "*") return std::nullopt;
    if (shard) return shard;
    break;
  }
  if (ring_.placing_part(prefix) == prefix) return std::nullopt;
  return ring_.shard_of(prefix);
}

bool Placement::is_on_one_shard(const command::Call& call, int db) const {
  if (shard_count_ == 1 || call.key_count() == 0) return true;
  const std::optional<int> other_db = call.destination_db();
  const PoolVector<std::string_view> patterns = call.key_patterns();
  if (call.key_count() == 1 && !other_db && patterns.empty()) return true;
  const size_t shard = shard_of(call.key(0), db);
  const size_t last = call.key_count() - 1;
  for (size_t i = 1; i < last; ++i) {
    if (shard_of(call.key(i), db) != shard) return false;
  }
  if (shard_of(call.key(last), other_db.value_or(db)) != shard) return false;
  return std::ranges::all_of(patterns, [&](std::string_view pattern) {
    return shard_of_prefix(pattern.substr(0, pattern.find('*')), db) == shard;
  });
}

bool Placement::treats_alike(int db, int other_db) const {
  return std::ranges::all_of(
      pins_, [&](const Pin& pin) { return pin.rule.covers(db) == pin.rule.covers(other_db); });
}

bool Placement::places_keys_like(const Placement& other) const {
  return ring_.places_keys_like(other.ring_) &&
         std::ranges::equal(pins_, other.pins_, {}, &Pin::rule, &Pin::rule);
}

}  // namespace heatsink::routing
