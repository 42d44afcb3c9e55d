#include "heatsink/config/placement.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "heatsink/base/glob.h"
#include "heatsink/base/hash.h"
#include "heatsink/base/text.h"

namespace heatsink::config {
namespace {

// Each step is rounded to a float, as in twemproxy: 25 equal servers get 39 digests each, not 40.
uint32_t digest_count(int64_t weight, int64_t total_weight, size_t names) {
  const float share = static_cast<float>(weight) / static_cast<float>(total_weight);
  return static_cast<uint32_t>(std::floor(share * 160 / 4 * static_cast<float>(names)));
}

// twemproxy sorts a pool by name, shorter names first, before it gives out the hash values.
std::vector<size_t> in_order_of_name(std::span<const Backend> backends) {
  std::vector<size_t> order(backends.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) {
    const std::string name = backends[i].ring_name();
    return std::pair(name.size(), name);
  });
  return order;
}

// For each backend, the number of its shard.
std::vector<size_t> number_shards(std::span<const Backend> backends) {
  std::vector<size_t> numbers;
  size_t count = 0;
  for (size_t i = 0; i < backends.size(); ++i) {
    size_t first = 0;
    while (first < i && !backends[first].shares_server_with(backends[i])) ++first;
    numbers.push_back(first < i ? numbers[first] : count++);
  }
  return numbers;
}

bool may_overlap(const Rule& one, const Rule& other) {
  if (one.db && !other.covers(*one.db)) return false;
  if (!one.match || !other.match) return true;
  const std::string_view ours = glob_prefix(*one.match);
  const std::string_view theirs = glob_prefix(*other.match);
  return ours.starts_with(theirs) || theirs.starts_with(ours);
}

// A rule that names no backend matters only if it stands in front of one that does, for the same
// keys. One for some commands never does: a key has one place, whatever the command.
bool affects_placement(const Rule& rule, std::span<const Rule> from_it_on) {
  return rule.commands.empty() && std::ranges::any_of(from_it_on, [&](const Rule& later) {
           return !later.backend.empty() && may_overlap(rule, later);
         });
}

// Each field is preceded by its length, so that no two placements have the same description.
std::string description_of(const Placement& placement) {
  std::string text;
  const auto add = [&text](std::initializer_list<std::string_view> fields) {
    for (const std::string_view field : fields)
      text += concat({std::to_string(field.size()), ":", field});
  };
  const auto name_of = [&](size_t shard) { return placement.shards[shard].names.front(); };
  add({"db", std::to_string(placement.db)});
  if (placement.shards.size() == 1) {
    add({"only", name_of(0)});
    return text;
  }
  add({kHashNames[static_cast<size_t>(placement.hash)],
       kDistributionNames[static_cast<size_t>(placement.distribution)], placement.hash_tag});
  for (const Placement::Share& share : placement.shares)
    add({"share", share.name, name_of(share.shard), std::to_string(share.size)});
  for (size_t i = 0; i < placement.pins.size(); ++i) {
    const Rule& pin = placement.pins[i];
    const std::optional<size_t> shard = placement.pinned_shards[i];
    add({"pin", pin.match ? "=" + *pin.match : "", std::to_string(pin.db.value_or(-1)),
         shard ? name_of(*shard) : ""});
  }
  return text;
}

}  // namespace

Placement::Placement(const Config& config)
    : hash(config.hash),
      distribution(config.distribution),
      hash_tag(config.hash_tag),
      db(static_cast<int>(config.redis_db)) {
  const std::vector<size_t> shard_of = number_shards(config.backends);
  shards.resize(std::ranges::max(shard_of) + 1);
  int64_t total_weight = 0;
  for (const Backend& backend : config.backends) total_weight += backend.weight;
  for (const size_t i : in_order_of_name(config.backends)) {
    const Backend& backend = config.backends[i];
    Shard& shard = shards[shard_of[i]];
    if (shard.names.empty()) shard.backend = {backend.address, backend.name, backend.weight};
    for (const net::Address& replica : backend.replicas) {
      if (std::ranges::none_of(shard.backend.replicas, [&](const net::Address& listed) {
            return listed.is_same_place(replica);
          }))
        shard.backend.replicas.push_back(replica);
    }
    shard.names.push_back(backend.ring_name());
    const uint32_t size = distribution == Distribution::kKetama
                              ? digest_count(backend.weight, total_weight, config.backends.size())
                              : static_cast<uint32_t>(backend.weight);
    if (shards.size() > 1 && size > 0) shares.push_back({backend.ring_name(), shard_of[i], size});
  }
  for (size_t i = 0; shards.size() > 1 && i < config.rules.size(); ++i) {
    const Rule& rule = config.rules[i];
    if (!affects_placement(rule, std::span(config.rules).subspan(i))) continue;
    const auto backend = rule.backend.empty() ? std::nullopt : config.find_backend(rule.backend);
    pins.push_back({rule.match, rule.db});
    pinned_shards.push_back(backend ? std::optional(shard_of[*backend]) : std::nullopt);
  }
}

// Members of a fleet compare these across releases, so what is hashed must never change for
// settings that exist today.
uint64_t placement_fingerprint(const Config& config) {
  return hash_bytes(config.mode == Mode::kCluster ? "cluster" : description_of(Placement(config)),
                    0);
}

}  // namespace heatsink::config
