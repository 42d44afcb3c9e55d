#include <gtest/gtest.h>

#include <set>

#include "heatsink/routing/topology/fixed_topology.h"

namespace heatsink::routing {
namespace {

struct DeafObserver final : Topology::Observer {
  void on_servers_changed(Topology::Change /*change*/) override {}
  void on_keys_moved(size_t /*group*/) override {}
};

config::Config with_shards(std::string_view names) {
  config::Config config;
  config.allow_rehash = true;
  config.backends.clear();
  for (const char name : names)
    config.backends.push_back({*net::Address::parse(std::string("/nowhere/") + name), {name}});
  return config;
}

TEST(ShardIds, StayWithTheirShardsAndAreNeverUsedAgain) {
  net::Loop loop;
  DeafObserver observer;
  FixedTopology topology(loop, with_shards("abc"), observer);
  std::map<std::string, ShardId> present;
  std::set<ShardId> gone;
  for (const char* names : {"abc", "ac", "dc", "cab", "b", "abcd"}) {
    topology.reconfigure(with_shards(names));
    auto before = std::exchange(present, {});
    for (const Shard& shard : topology.shards()) {
      const std::string& name = shard.primary().target().name;
      present[name] = shard.id();
      EXPECT_EQ(&topology.shard_at(shard.id()), &shard);
      EXPECT_FALSE(gone.contains(shard.id()));
      if (const auto old = before.extract(name)) {
        EXPECT_EQ(old.mapped(), shard.id()) << name;
      }
    }
    for (const auto& [name, id] : before) gone.insert(id);
    for (const ShardId id : gone) EXPECT_EQ(topology.find_shard(id), nullptr);
  }
  EXPECT_EQ(gone.size(), 5);
}

}  // namespace
}  // namespace heatsink::routing
