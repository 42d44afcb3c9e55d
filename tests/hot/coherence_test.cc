#include "hot/cache_fixture.h"

namespace heatsink::hot {
namespace {

using Coherence = CacheFixture;

const resp::Lane kOtherLane{1};

TEST_F(Coherence, AWriteDropsEveryReplyThatNamesItsKeyInAnyDatabase) {
  cache_reply("GET k", "+1\r\n");
  cache_reply("MGET a k", "+2\r\n");
  cache_reply("GET a", "+3\r\n");
  cache.end_write(begin_write("COPY x k DB 0", kOtherLane));
  EXPECT_EQ(request("GET k"), Action::kFill);
  EXPECT_EQ(request("MGET a k"), Action::kFill);
  EXPECT_EQ(request("GET a"), Action::kHit);
}

TEST_F(Coherence, AFlightThatAWritePassedTakesNoOneAndIsNotStored) {
  warm("GET k");
  request("GET k");
  write("SET k new");
  EXPECT_EQ(request("GET k"), Action::kFill);
  land_oldest("+old\r\n");
  EXPECT_EQ(request("GET k"), Action::kJoin);
  land_oldest("+new\r\n");
  EXPECT_EQ(request("GET k"), Action::kHit);
  EXPECT_EQ(hit, "+new\r\n");
}

TEST_F(Coherence, ABackupReqThatAWritePassedIsNotStored) {
  cache_reply("GET k", "+old\r\n");
  now += Millis(60);
  ASSERT_EQ(request("GET k"), Action::kHitAndRenew);
  write("DEL k");
  land_oldest("+old\r\n");
  EXPECT_EQ(request("GET k"), Action::kFill);
}

TEST_F(Coherence, AFlightFromBeforeACommandCooledIsNotStoredOnceItIsHotAgain) {
  warm("GET k");
  request("GET k");
  now += Seconds(3);
  pass_time_to(now);
  write("SET k new");
  warm("GET k");
  ASSERT_EQ(request("GET k"), Action::kFill);
  land_oldest("+old\r\n");
  EXPECT_EQ(request("GET k"), Action::kJoin);
}

TEST_F(Coherence, NoFlightRacesAWriteOnAnotherConnectionThoughTheKeyWasCold) {
  const WrittenKeys keys = begin_write("MOVE k 0", kOtherLane);
  warm("GET k");
  EXPECT_EQ(request("GET k"), Action::kShare);
  cache.end_write(keys);
  EXPECT_EQ(request("GET k"), Action::kFill);
}

TEST_F(Coherence, AFlightMayFollowAWriteOnItsOwnConnectionUnlessThatWasReplaced) {
  warm("GET k");
  const WrittenKeys keys = begin_write("SET k new");
  EXPECT_EQ(request("GET k"), Action::kFill);
  cache.on_topology_change();
  EXPECT_EQ(request("GET k"), Action::kShare);
}

TEST_F(Coherence, AClientThatWaitsForAReadGetsNothingOlderBehindIt) {
  cache_reply("GET k", "+old\r\n");
  ASSERT_EQ(request("STRLEN k"), Action::kForward);
  const Reader waiting{.oldest_unanswered = ticket};
  EXPECT_EQ(request("GET k", {.id = 2, .oldest_unanswered = 1}), Action::kHit);
  EXPECT_EQ(request("GET k", waiting), Action::kFill);
  EXPECT_EQ(request("GET k", waiting), Action::kJoin);
  land_oldest("+new\r\n");
  EXPECT_EQ(request("GET k", waiting), Action::kHit)
      << "or a client that always pipelines never hits";
  EXPECT_EQ(hit, "+new\r\n");
}

TEST_F(Coherence, AClientDoesNotJoinAFlightOlderThanItsOwnRead) {
  warm("GET k");
  request("GET k", {.id = 2});
  request("MGET x k");
  EXPECT_EQ(request("GET k", {.oldest_unanswered = ticket}), Action::kFill);
}

TEST_F(Coherence, WaitingForOtherKeysCostsNoHit) {
  cache_reply("GET k", "+v\r\n");
  request("GET other");
  EXPECT_EQ(request("GET k", {.oldest_unanswered = ticket}), Action::kHit);
}

TEST_F(Coherence, NoOneJoinsAFlightFromBeforeTheKeyExpired) {
  warm("GET k");
  request("GET k");
  flights.front().keys_expire = now + Millis(60);
  land_oldest("+v\r\n");
  now += Millis(59);
  EXPECT_EQ(request("GET k"), Action::kHitAndRenew);
  now += Millis(2);
  EXPECT_EQ(request("GET k"), Action::kFill);
}

TEST_F(Coherence, NoOneJoinsAFlightOnceItsOwnKeyIsKnownToHaveExpired) {
  warm("GET k");
  request("GET k");
  flights.front().keys_expire = now + Millis(60);
  EXPECT_EQ(request("GET k"), Action::kJoin);
  now += Millis(61);
  EXPECT_EQ(request("GET k"), Action::kFill);
}

TEST_F(Coherence, EventualKeepsAReplyThroughWritesUntilItIsTurnedOff) {
  configure([](config::Config& config) { config.consistency = config::Consistency::kEventual; });
  cache_reply("GET k", "+old\r\n");
  write("SET k new");
  EXPECT_EQ(request("GET k"), Action::kHit);
  configure([](config::Config& config) { config.consistency = config::Consistency::kCoherent; });
  EXPECT_EQ(request("GET k"), Action::kFill);
}

}  // namespace
}  // namespace heatsink::hot
