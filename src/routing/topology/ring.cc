#include "heatsink/routing/topology/ring.h"

#include <algorithm>

#include "heatsink/base/glob.h"

namespace heatsink::routing {

Ring::Ring(const config::Config& config)
    : placement_(config),
      pins_(placement_.pins),
      has_default_hashing_(placement_.hash == config::Hash::kFnv1a64 &&
                           placement_.distribution == config::Distribution::kKetama &&
                           placement_.shards.size() > 1) {
  if (placement_.distribution == config::Distribution::kKetama) {
    ketama_ = Ketama(placement_.shares);
  } else {
    modula_ = Modula(placement_.shares);
  }
}

[[gnu::noinline]] size_t Ring::by_chosen_hash(std::string_view name) const {
  if (placement_.shards.size() == 1) return 0;
  const uint32_t hash = key_hash(placement_.hash, placing_part(name));
  return placement_.distribution == config::Distribution::kKetama ? ketama_.shard_at(hash)
                                                                  : modula_.shard_at(hash);
}

size_t Ring::home_of(int db) const {
  for (const config::Rule& rule : pins_.rules()) {
    if (rule.covers(db) && rule.match.value_or("*") == "*") return shard_in(rule).value_or(0);
  }
  return {};
}

std::optional<size_t> Ring::shard_of_prefix(std::string_view prefix, int db) const {
  for (const config::Rule& rule : pins_.rules()) {
    const std::string_view pattern = rule.match ? std::string_view(*rule.match) : "*";
    const std::string_view fixed = glob_prefix(pattern);
    if (!rule.covers(db) || (!prefix.starts_with(fixed) && !fixed.starts_with(prefix))) continue;
    if (!prefix.starts_with(fixed) || pattern.substr(fixed.size()) != "*") return std::nullopt;
    if (shard_in(rule)) return shard_in(rule);
    break;
  }
  if (placing_part(prefix) == prefix) return std::nullopt;
  return by_hash(prefix);
}

bool Ring::treats_alike(int db, int other_db) const {
  return std::ranges::all_of(placement_.pins, [&](const config::Rule& pin) {
    return pin.covers(db) == pin.covers(other_db);
  });
}

}  // namespace heatsink::routing
