// Events that concern much of the cache do their work once, however often they are repeated.
#include <ctime>

#include "hot/cache_fixture.h"

namespace heatsink::hot {
namespace {

class Stalls : public CacheFixture {
 protected:
  static constexpr int kCommands = 20'000;

  void fill(const std::string& prefix, std::vector<config::Rule> rules = {}) {
    configure([&](config::Config& config) {
      config.min_qps = 1;
      config.cache_count = kCommands;
      config.rules = std::move(rules);
    });
    for (int number = 0; number < kCommands; ++number) {
      while (request(prefix + std::to_string(number)) == Action::kForward) {
      }
      if (!flights.empty()) land_oldest(":1\r\n");
    }
    ASSERT_EQ(cache.counters().entries, kCommands);
  }

  // If each repeat visited every command, they would take tens of seconds, and not milliseconds.
  static void expect_cheap_repeats(const std::function<void()>& event) {
    const std::clock_t limit = std::clock() + 2 * CLOCKS_PER_SEC;
    for (int thousands = 0; thousands < 100; ++thousands) {
      for (int i = 0; i < 1000; ++i) event();
      ASSERT_LT(std::clock(), limit);
    }
  }
};

TEST_F(Stalls, RepeatedInvalidationsEndEachReplyOnce) {
  fill("SISMEMBER set ", {{.match = "set", .stale_ms = 1000}});
  expect_cheap_repeats([&] { cache.invalidate("set", now); });
  expect_cheap_repeats([&] { cache.invalidate_all(now); });
  expect_cheap_repeats([&] { cache.forget_failures(); });
  EXPECT_EQ(cache.counters().invalidations, kCommands);
  EXPECT_EQ(cache.purge("set"), kCommands) << "the stale replies are still there to be purged";
}

TEST_F(Stalls, EventualRepliesCostAWriteNothingAndArePurgedOnce) {
  fill("SISMEMBER set ", {{.match = "set", .consistency = config::Consistency::kEventual}});
  expect_cheap_repeats([&] { cache.invalidate("set", now); });
  EXPECT_EQ(request("SISMEMBER set 7"), Action::kHit);
  expect_cheap_repeats([&] { cache.purge_all(); });
  EXPECT_EQ(cache.counters().bytes, 0);
  expect_cheap_repeats([&] { cache.purge("set"); });
}

TEST_F(Stalls, ASlotMoveVisitsOnlyTheCommandsOfThatSlot) {
  fill("GET ");
  expect_cheap_repeats([&] { cache.on_keys_moved(2); });
  EXPECT_EQ(cache.counters().entries, kCommands - 90);
  EXPECT_EQ(request("GET 7"), Action::kHit);
  EXPECT_EQ(request("GET 77"), Action::kFill);
}

TEST_F(Stalls, ACommandLeavesOnceWithTheSlotOfAnyOfItsKeys) {
  cache_reply("MGET a bb cc", "*0\r\n");
  cache.on_keys_moved(2);
  cache.on_keys_moved(1);
  EXPECT_EQ(cache.counters().hot_commands, 0);
  EXPECT_EQ(cache.counters().bytes, 0);
}

TEST_F(Stalls, DemotedCommandsAreFreedInStepsThatSpareTheirSuccessors) {
  fill("SISMEMBER set ");
  cache.demote_all();
  EXPECT_EQ(cache.counters().entries + cache.counters().bytes, 0);
  const testing::ParsedCommand parsed("SISMEMBER set 9999");
  const Access access{parsed.call(), {}, ++ticket, 1, kNoTicket, cache.hash_key("set")};
  const Decision decision = cache.look_up(access, now);
  ASSERT_EQ(decision.action, Action::kFill);
  cache.launch(decision, access, flights.emplace_back(), now);
  land_oldest(":1\r\n");

  int steps = 0;
  while (cache.elect_some()) ++steps;
  EXPECT_GT(steps, kCommands / 100);
  EXPECT_EQ(request("SISMEMBER set 9999"), Action::kHit);
  write("SREM set 9999");
  EXPECT_EQ(request("SISMEMBER set 9999"), Action::kFill);
}

TEST_F(Stalls, ALongListOfHotKeysIsCutAndReusedForASecond) {
  fill("GET ");
  for (int i = 0; i < 50; ++i) request("GET 777");
  expect_cheap_repeats([&] { cache.hot_keys(now); });
  ASSERT_EQ(cache.hot_keys(now).size(), 2048);
  EXPECT_EQ(cache.hot_keys(now).front().key, "777");
  EXPECT_TRUE(cache.hot_keys(now + Seconds(2)).empty());
}

}  // namespace
}  // namespace heatsink::hot
