#pragma once

#include <optional>
#include <string_view>

#include "heatsink/config/config.h"
#include "heatsink/config/placement.h"
#include "heatsink/config/rule.h"
#include "heatsink/config/rule_set.h"
#include "heatsink/routing/topology/ketama.h"
#include "heatsink/routing/topology/key_hash.h"
#include "heatsink/routing/topology/modula.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::routing {

// Places keys among the conf file's backends: on the one that a key's rule names, or else where
// twemproxy would put it. It names a shard by its position in placement().shards.
class Ring {
 public:
  explicit Ring(const config::Config& config);

  const config::Placement& placement() const { return placement_; }

  size_t shard_of(std::string_view key, int db) const {
    const config::Rule* rule = pins_.empty() ? nullptr : pins_.first_match(key, db);
    const std::optional<size_t> pinned = rule != nullptr ? shard_in(*rule) : std::nullopt;
    return pinned ? *pinned : by_hash(key);
  }
  size_t by_hash(std::string_view name) const {
    return has_default_hashing_ ? ketama_.shard_at(fnv1a_64(placing_part(name)))
                                : by_chosen_hash(name);
  }
  std::string_view placing_part(std::string_view key) const {
    return tag_of(key, placement_.hash_tag);
  }
  // These three are as in Topology.
  std::optional<size_t> shard_of_prefix(std::string_view prefix, int db) const;
  size_t home_of(int db) const;
  bool treats_alike(int db, int other_db) const;

 private:
  std::optional<size_t> shard_in(const config::Rule& pin) const {
    return placement_.pinned_shards[&pin - pins_.rules().data()];
  }
  size_t by_chosen_hash(std::string_view name) const;

  config::Placement placement_;
  config::RuleSet pins_;
  bool has_default_hashing_;  // Ketama over fnv1a_64, among several shards.
  Ketama ketama_;             // Only the one that `distribution` names is filled.
  Modula modula_;
};

}  // namespace heatsink::routing
