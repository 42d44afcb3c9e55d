#include "heatsink/config/placement_change.h"

#include <algorithm>
#include <map>
#include <string_view>

namespace heatsink::config {
namespace {

using Predecessors = std::vector<std::optional<size_t>>;

Predecessors find_predecessors(const Placement& before, const Placement& after) {
  Predecessors found(after.shards.size());
  // The shards whose addresses have gone, by each of their names.
  std::map<std::string_view, size_t> gone;
  for (size_t old = 0; old < before.shards.size(); ++old) {
    const auto same = std::ranges::find_if(after.shards, [&](const Placement::Shard& shard) {
      return shard.backend.shares_server_with(before.shards[old].backend);
    });
    if (same != after.shards.end()) {
      found[same - after.shards.begin()] = old;
    } else {
      for (const std::string& name : before.shards[old].names) gone[name] = old;
    }
  }
  for (size_t shard = 0; shard < found.size(); ++shard) {
    for (const std::string& name : after.shards[shard].names) {
      const auto replaced = gone.find(name);
      if (found[shard] || replaced == gone.end()) continue;
      const size_t old = replaced->second;
      found[shard] = old;
      for (const std::string& taken : before.shards[old].names) gone.erase(taken);
    }
  }
  return found;
}

bool hashes_alike(const Placement& before, const Placement& after,
                  const Predecessors& predecessors) {
  if (before.shards.size() != after.shards.size() ||
      std::ranges::count(predecessors, std::optional<size_t>()) > 0)
    return false;
  if (after.shards.size() == 1) return true;
  // Under modula a name only decides the order.
  const bool names_matter = after.distribution == Distribution::kKetama;
  return before.hash == after.hash && before.distribution == after.distribution &&
         std::ranges::equal(before.shares, after.shares, [&](const auto& old, const auto& share) {
           return old.shard == predecessors[share.shard] && old.size == share.size &&
                  (!names_matter || old.name == share.name);
         });
}

bool pins_alike(const Placement& before, const Placement& after, const Predecessors& predecessors) {
  return before.pins == after.pins &&
         std::ranges::equal(before.pinned_shards, after.pinned_shards, [&](auto old, auto shard) {
           return old && shard ? old == predecessors[*shard] : old == shard;
         });
}

}  // namespace

PlacementChange::PlacementChange(const Placement& before, const Placement& after)
    : predecessors(find_predecessors(before, after)),
      changes_db(before.db != after.db),
      changes_hashing(!hashes_alike(before, after, predecessors)),
      changes_tag(before.hash_tag != after.hash_tag && before.shards.size() > 1 &&
                  after.shards.size() > 1),
      changes_pins(!pins_alike(before, after, predecessors)) {}

}  // namespace heatsink::config
