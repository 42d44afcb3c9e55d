#include "heatsink/hot/payback.h"
#include "hot/cache_fixture.h"

namespace heatsink::hot {
namespace {

using Caching = CacheFixture;
using report::CacheState;

TEST_F(Caching, StartsWithTheRequestThatPassesMinQpsAndSendsOneFlight) {
  warm("GET k");
  EXPECT_EQ(request("get k"), Action::kFill);
  EXPECT_EQ(request("GET k", {.id = 2}), Action::kJoin);
  land_oldest("$-1\r\n");
  EXPECT_EQ(request("Get k"), Action::kHit);
  EXPECT_EQ(hit, "$-1\r\n");
}

TEST_F(Caching, TellsApartDatabasesNamesArgumentsAndProtocols) {
  cache_reply("HGET k a", "+a\r\n");
  EXPECT_EQ(request("HGET k b"), Action::kForward);
  EXPECT_EQ(request("HGET K a"), Action::kForward);
  EXPECT_EQ(request("HMGET k a"), Action::kForward);
  EXPECT_EQ(request("HGET k a", {.lane = resp::Lane(1)}), Action::kForward);
  EXPECT_EQ(request("HGET k a", {.lane = resp::Lane(0, resp::Protocol::kResp3)}), Action::kFill);
}

TEST_F(Caching, AReplyLivesForExpireMsPlusItsLatency) {
  warm("GET k");
  request("GET k");
  now += Millis(30);
  land_oldest("+v\r\n");
  now += Millis(129);
  EXPECT_EQ(request("GET k"), Action::kHitAndRenew);
  now += Millis(1);
  EXPECT_EQ(request("GET k"), Action::kJoin);
}

TEST_F(Caching, LatencyCountsUpToASecond) {
  const auto stay_hot_for = [this](int tenths, Action expected) {
    for (int i = 0; i < 2 * tenths; ++i, now += Millis(50)) {
      // Often enough to pay for its renewals.
      for (int repeat = 0; repeat < 5; ++repeat) ASSERT_EQ(request("GET k"), expected);
    }
  };
  warm("GET k");
  request("GET k");
  stay_hot_for(30, Action::kJoin);
  land_oldest("+v\r\n");
  now += Millis(50);
  EXPECT_EQ(request("GET k"), Action::kHitAndRenew);
  now += Millis(50);
  stay_hot_for(10, Action::kHit);
  EXPECT_EQ(request("GET k"), Action::kJoin);
}

TEST_F(Caching, OneBackupReqRenewsAReplyPastHalfItsLife) {
  cache_reply("GET k", "+old\r\n");
  now += Millis(49);
  EXPECT_EQ(request("GET k"), Action::kHit);
  now += Millis(1);
  EXPECT_EQ(request("GET k"), Action::kHitAndRenew);
  EXPECT_EQ(hit, "+old\r\n");
  EXPECT_EQ(request("GET k"), Action::kHit);
  land_oldest("+new\r\n");
  now += Millis(49);
  EXPECT_EQ(request("GET k"), Action::kHit);
  EXPECT_EQ(hit, "+new\r\n");
}

TEST_F(Caching, AnErrorIsNotStoredAndEndsTheReplyBeforeIt) {
  cache_reply("GET k", "+v\r\n");
  now += Millis(50);
  request("GET k");
  land_oldest("-WRONGTYPE\r\n");
  EXPECT_EQ(request("GET k"), Action::kFill);
  EXPECT_EQ(rows()["GET k"].state, CacheState::kUncacheable);
}

TEST_F(Caching, WritesAndImpureReadsAreShownByNameAndKeyAlone) {
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(request("SET k secret" + std::to_string(i)), Action::kForward);
    EXPECT_EQ(request("SRANDMEMBER k " + std::to_string(i)), Action::kForward);
    EXPECT_EQ(request("HGET k " + std::string(command::kMaxCachedBytes, 'f')), Action::kForward);
  }
  auto shown = rows();
  EXPECT_EQ(shown.size(), 3);
  EXPECT_EQ(shown["SET k"].state, CacheState::kWrite);
  EXPECT_EQ(shown["SRANDMEMBER k"].state, CacheState::kUncacheable);
  EXPECT_EQ(shown["HGET k"].state, CacheState::kUncacheable);
}

TEST_F(Caching, TheElectionGivesTheRoomToTheHottestAndTheyKeepTheirReplies) {
  configure([](config::Config& config) {
    config.cache_count = 2;
    config.expire_ms = 60'000;
  });
  cache_reply("GET steady", "+s\r\n");
  cache_reply("GET mild", "+m\r\n");
  for (int i = 0; i < 50; ++i) {
    EXPECT_EQ(request("GET late"), Action::kForward);
    request("GET steady");
  }
  EXPECT_EQ(rows()["GET late"].state, CacheState::kNoRoom);
  now += Seconds(1);
  EXPECT_EQ(request("GET steady"), Action::kHit);
  EXPECT_EQ(request("GET late"), Action::kFill);
  EXPECT_EQ(request("GET mild"), Action::kForward);
}

TEST_F(Caching, ALargeElectionAndReportGoInStepsAndReachEveryone) {
  configure([](config::Config& config) { config.cache_count = 1500; });
  const auto line = [](int number) { return "GET " + std::to_string(number); };
  now += Millis(900);
  for (int number = 0; number < 2000; ++number) {
    for (int i = 0; i < (number < 500 ? 20 : 30); ++i) request(line(number));
  }
  now += Millis(100);
  cache.advance(now);
  int steps = 1;
  while (cache.elect_some()) ++steps;
  EXPECT_GT(steps, 20);
  auto shown = rows();
  ASSERT_EQ(shown.size(), 2000);
  for (int number = 0; number < 2000; ++number)
    ASSERT_EQ(shown[line(number)].state, number < 500 ? CacheState::kNoRoom : CacheState::kCached);
}

TEST_F(Caching, ANewLimitHoldsAtOnceEvenInTheMiddleOfAnElection) {
  for (int number = 0; number < 500; ++number)
    cache_reply("GET " + std::to_string(number), "+v\r\n");
  cache.advance(now += Seconds(1));
  ASSERT_TRUE(cache.elect_some());
  configure([](config::Config& config) { config.cache_count = 0; });
  EXPECT_EQ(cache.counters().entries, 0);
}

TEST_F(Caching, WhatTurnsHotDuringAnElectionDoesNotTakeAWinnersRoom) {
  configure([](config::Config& config) { config.cache_count = 300; });
  const auto send = [&](const std::string& line, int times) {
    const testing::ParsedCommand parsed(line);
    for (int i = 0; i < times; ++i)
      cache.look_up({parsed.call(),
                     {},
                     ++ticket,
                     1,
                     kNoTicket,
                     cache.hash_key(parsed.call().key(0)),
                     Via::kShared},
                    now);
  };
  now += Millis(900);
  for (int number = 0; number < 600; ++number)
    send("GET " + std::to_string(number), number < 300 ? 20 : 30);
  cache.advance(now += Millis(100));
  for (int late = 0; cache.elect_some(); ++late) send("GET late" + std::to_string(late), 11);
  auto shown = rows();
  for (int number = 300; number < 600; ++number)
    ASSERT_EQ(shown.at("GET " + std::to_string(number)).state, CacheState::kCached);
}

TEST_F(Caching, CacheBytesHoldsAndGoesToTheHottest) {
  configure([](config::Config& config) { config.cache_bytes = 5000; });
  const std::string big = "+" + std::string(3000, 'x') + "\r\n";
  cache_reply("GET mild", big);
  cache_reply("GET hottest", big);
  for (int i = 0; i < 50; ++i) EXPECT_EQ(request("GET hottest"), Action::kForward);
  now += Seconds(1);
  ASSERT_EQ(request("GET hottest"), Action::kFill);
  land_oldest(big);
  EXPECT_EQ(request("GET hottest"), Action::kHit);
  EXPECT_EQ(request("GET mild"), Action::kForward);
  EXPECT_EQ(cache.counters().bytes, 4096);
}

TEST_F(Caching, ACommandThatCoolsGivesEverythingBack) {
  cache_reply("MGET a b a", "*0\r\n");
  pass_time_to(now + Seconds(2));
  EXPECT_EQ(cache.counters().entries, 0);
  EXPECT_EQ(cache.counters().bytes, 0);
  EXPECT_EQ(cache.counters().hot_commands, 0);
}

TEST_F(Caching, BacksOffWhileFillsYieldNoHitsAndTriesAgainLater) {
  cache_reply("GET k", "+v\r\n");
  for (int i = 0; i < 1000; ++i, now += Millis(1)) {
    write("INCR k");
    if (request("GET k") == Action::kFill) land_oldest("+v\r\n");
  }
  EXPECT_LT(cache.counters().fills, 30);
  EXPECT_EQ(rows()["GET k"].state, CacheState::kChurning);
  for (int i = 0; i < 400; ++i, now += Millis(1)) {
    request("GET k");
    if (!flights.empty()) land_oldest("+v\r\n");
  }
  EXPECT_EQ(rows()["GET k"].state, CacheState::kCached);
}

TEST_F(Caching, CountsTheInvalidationInWhatALostFillCosts) {
  cache_reply("GET k", "+v\r\n");
  for (const auto& [reads, state] :
       {std::pair(30, CacheState::kCached), std::pair(8, CacheState::kChurning)}) {
    for (int i = 0; i < 3000; ++i, now += Millis(1)) {
      if (i % reads == 0) write("INCR k");
      request("GET k");
      if (!flights.empty()) land_oldest("+v\r\n");
    }
    EXPECT_EQ(rows()["GET k"].state, state);
  }
}

TEST(Churn, GivesMoreCreditForAHitOutsideAPipeline) {
  for (const bool is_lone : {false, true}) {
    Churn churn;
    for (int write = 0; write < 100; ++write) {
      for (int read = 0; read < 8; ++read) churn.on_hit(worth_of_hit(is_lone));
      churn.on_fill_lost(12, Time());
    }
    EXPECT_EQ(churn.churning(), !is_lone);
  }
}

TEST_F(Caching, AReadThatTurnedHotInTransactionsPaysAtTheSameRateAsAnyOther) {
  const testing::ParsedCommand read("GET k");
  const resp::Lane lane;
  for (int i = 0; i <= settings.min_qps; ++i) {
    const Access exec{read.call(), lane, ++ticket, 1, kNoTicket, 0, Via::kTransaction};
    cache.look_up(exec.part(read.call(), cache.hash_key("k")), now);
  }
  ASSERT_EQ(cache.counters().hot_commands, 1);
  // 200 a second pays for a GET's renewals, but not for those of one key in an MGET.
  for (int i = 0; i < 600; ++i, now += Millis(5)) {
    request("GET k");
    if (!flights.empty()) land_oldest("+v\r\n");
  }
  EXPECT_EQ(hit, "+v\r\n");
}

}  // namespace
}  // namespace heatsink::hot
