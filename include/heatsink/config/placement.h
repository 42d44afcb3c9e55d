// All of the settings that decide where a key lives, and no others, in a form that doesn't depend
// on how the conf file spells them. routing::Ring places keys from this alone, so two instances
// with equal placements agree on every key.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "heatsink/config/config.h"
#include "heatsink/config/rule.h"

namespace heatsink::config {

struct Placement {
  // One server. All entries in `backends` that have its address make up this one shard.
  struct Shard {
    Backend backend;  // The entry whose name sorts first, with the replicas of all of them.
    std::vector<std::string> names;  // Their ring names, sorted.
  };
  // How large a part of the hash values one ring name gets.
  struct Share {
    std::string name;
    size_t shard;
    uint32_t size;  // For ketama, how many MD5 digests give its points; for modula, its weight.
  };

  explicit Placement(const Config& config);

  std::vector<Shard> shards;  // In the order in which `backends` first mentions them.
  std::vector<Share> shares;  // By name. Empty if there is only one shard.
  Hash hash;
  Distribution distribution;
  std::string hash_tag;
  int db;
  // The rules that can affect where a key goes, with only their `match` and `db`, and the shard to
  // which each sends its keys. A rule with no shard leaves its keys to the hash.
  std::vector<Rule> pins;
  std::vector<std::optional<size_t>> pinned_shards;
};

// The same in every instance that places keys alike. Shards go by their names, so it doesn't change
// when a named server gets a new address. A cluster places keys itself, so all have the same one.
uint64_t placement_fingerprint(const Config& config);

}  // namespace heatsink::config
