#include "heatsink/config/placement.h"

#include <gtest/gtest.h>

#include <set>

#include "heatsink/base/text.h"
#include "heatsink/config/load.h"
#include "heatsink/config/placement_change.h"

namespace heatsink::config {
namespace {

// Each backend is a name, a host and a weight, of one character each: "ax1 by2".
Config pool_of(std::string_view backends, const std::string& settings = "") {
  Config config = settings_in(ConfFile("f", "{" + settings + "}"));
  config.backends.clear();
  for (size_t at = 0; at < backends.size(); at += 4) {
    config.backends.push_back({*net::Address::of(backends.substr(at + 1, 1), "1"),
                               std::string(1, backends[at]), backends[at + 2] - '0'});
  }
  return config;
}

bool moves_keys(const Config& before, const Config& after) {
  return PlacementChange(Placement(before), Placement(after)).moves_keys();
}

constexpr const char* kModula = R"("distribution": "modula")";

TEST(Placement, IgnoresWhatDoesNotDecideWhereAKeyLives) {
  const std::vector<std::pair<Config, Config>> pairs{
      {pool_of("ax1 by1"), pool_of("by1 ax1")},
      {pool_of("ax1 by1"), pool_of("ax2 by2")},
      {pool_of("ax1 by1"), pool_of("ax1 bz1")},
      {pool_of("ax1 bx1 cy1"), pool_of("cy1 bz1 az1")},
      {pool_of("ax1 by2", kModula), pool_of("by2 ax1", kModula)},
      {pool_of("ax1"), pool_of("ax1 bx1", R"("hash": "md5", "hash_tag": "")")},
      {pool_of("ax1 by1"),
       pool_of("ax1 by1", R"("min_qps": 1, "rules": [{"match": "a*", "cache": false}])")},
      {pool_of("ax1 by1", R"("rules": [{"db": 1, "backend": "b"}])"),
       pool_of("ax1 by1", R"("rules": [{"db": 2, "cache": false},
                                       {"db": 1, "backend": "y:1", "min_qps": 1}])")}};
  for (size_t i = 0; i < pairs.size(); ++i) {
    const auto& [before, after] = pairs[i];
    EXPECT_FALSE(moves_keys(before, after)) << i;
    EXPECT_EQ(placement_fingerprint(before), placement_fingerprint(after)) << i;
  }
}

TEST(Placement, CoversAllThatDoes) {
  const std::vector<Config> all{
      pool_of("ax1"),
      pool_of("by1"),
      pool_of("ax1", R"("redis_db": 1)"),
      pool_of("ax1 by1"),
      pool_of("ax1 by2"),
      pool_of("ax1 cy1"),
      pool_of("ax1 by1 cz1"),
      pool_of("ax1 by1 cx1"),
      pool_of("ax1 by1 cy1"),
      pool_of("ax1 by1", kModula),
      pool_of("ax2 by2", kModula),
      pool_of("ax1 by1", R"("hash": "md5")"),
      pool_of("ax1 by1", R"("hash_tag": "")"),
      pool_of("ax1 by1", R"("redis_db": 1)"),
      pool_of("ax1 by1", R"("rules": [{"match": "k*", "backend": "a"}])"),
      pool_of("ax1 by1", R"("rules": [{"match": "k*", "backend": "b"}])"),
      pool_of("ax1 by1", R"("rules": [{"match": "k*", "db": 0, "backend": "b"}])"),
      pool_of("ax1 by1", R"("rules": [{"match": "k1*", "cache": false},
                                      {"match": "k*", "backend": "b"}])")};
  std::set<uint64_t> fingerprints;
  for (size_t i = 0; i < all.size(); ++i) {
    EXPECT_TRUE(fingerprints.insert(placement_fingerprint(all[i])).second) << i;
    for (size_t j = 0; j < all.size(); ++j)
      EXPECT_EQ(moves_keys(all[i], all[j]), i != j) << i << " to " << j;
  }
}

TEST(Placement, DataStaysAtItsAddress) {
  EXPECT_TRUE(moves_keys(pool_of("ax1 by1"), pool_of("ay1 bx1")));
  EXPECT_FALSE(moves_keys(pool_of("ax1"), pool_of("bx1")));
  EXPECT_FALSE(moves_keys(pool_of("ax1 by1", kModula), pool_of("cx1 dy1", kModula)));
  EXPECT_TRUE(moves_keys(pool_of("ax1 by1", kModula), pool_of("dx1 cy1", kModula)));
}

TEST(Placement, AClustersFingerprintIgnoresItsSeeds) {
  const char* cluster = R"("mode": "cluster")";
  EXPECT_EQ(placement_fingerprint(pool_of("ax1", cluster)),
            placement_fingerprint(pool_of("by1 cz1", cluster)));
  EXPECT_NE(placement_fingerprint(pool_of("ax1", cluster)), placement_fingerprint(pool_of("ax1")));
}

// If this changed, a fleet would raise an alert in the middle of every upgrade.
TEST(Placement, TheFingerprintIsTheSameInEveryRelease) {
  const Config config = pool_of("ax1 by2", R"("rules": [{"match": "k*", "backend": "a"}])");
  EXPECT_EQ(hex_of(placement_fingerprint(config)), "9477f762f6d3b566");
}

}  // namespace
}  // namespace heatsink::config
