#pragma once

#include <optional>
#include <vector>

#include "heatsink/command/call.h"
#include "heatsink/config/rule_set.h"
#include "heatsink/routing/ketama.h"

namespace heatsink::routing {

// Where keys live: on the backend that their rule names, or else where the ring puts them.
// A shard is an index into the configured backends.
class Placement {
 public:
  explicit Placement(const config::Config& config);

  size_t shard_of(std::string_view key, int db) const {
    if (shard_count_ == 1) return 0;
    const config::Rule* rule = pins_.empty() ? nullptr : pins_.first_match(key, db);
    const std::optional<size_t> pinned = rule != nullptr ? shard_in(*rule) : std::nullopt;
    return pinned ? *pinned : ring_.shard_of(key);
  }
  std::string_view placing_part(std::string_view key) const { return ring_.placing_part(key); }
  size_t shard_of_channel(std::string_view channel) const { return ring_.shard_of(channel); }
  // For commands that need one steady shard but name no key.
  size_t home_of(int db) const;
  // Whether one shard has every key that the call reads or writes.
  bool is_on_one_shard(const command::Call& call, int db) const;
  // Whether every key has the same shard in both databases.
  bool treats_alike(int db, int other_db) const;
  bool places_keys_like(const Placement& other) const;

 private:
  std::optional<size_t> shard_in(const config::Rule& pin) const {
    return pinned_shards_[&pin - pins_.rules().data()];
  }
  std::vector<config::Rule> effective_pins() const;
  std::optional<size_t> shard_of_prefix(std::string_view prefix, int db) const;

  size_t shard_count_;
  Ketama ring_;
  config::RuleSet pins_;  // The rules, up to the last that names a backend, with nothing but that.
  std::vector<std::optional<size_t>> pinned_shards_;
};

}  // namespace heatsink::routing
