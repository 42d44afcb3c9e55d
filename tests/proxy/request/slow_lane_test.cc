#include "heatsink/proxy/request/slow_lane.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

#include "heatsink/base/time.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::proxy {
namespace {

using ::testing::ElementsAre;

class SlowLaneTest : public ::testing::Test {
 protected:
  struct Asker final : SlowLane::Waiter {
    Asker(std::string& order, char own) : turns(order), name(own) {}
    void on_turn() override {
      turns += name;
      has_turn = true;
    }
    bool has_turn = false;
    std::string& turns;
    char name;
  };

  SlowLaneTest() { clock.set(Time() + Seconds(1)); }

  static SlowLane::Demand demand(uint64_t group, Micros time) { return {{}, group, time, 0}; }
  Asker& enqueue(char group, Micros time) {
    lane.enqueue(askers.emplace_back(turns, group), demand(group, time));
    return askers.back();
  }

  void end_a_turn() {
    Asker& served = *std::ranges::find_if(askers, &Asker::has_turn);
    served.has_turn = false;
    served.take_pass();
  }

  TurnClock clock;
  std::vector<Duration> alarms;
  SlowLane lane{clock, [this](Time time) { alarms.push_back(time - clock.now()); }};
  std::string turns;
  std::deque<Asker> askers;
};

TEST_F(SlowLaneTest, LetsOneThroughHoweverCostlyAndTheNextWhenThatIsAnswered) {
  EXPECT_TRUE(lane.has_room({}));
  SlowLane::Pass pass = lane.issue(demand(0, Seconds(9)));
  EXPECT_FALSE(lane.has_room({}));
  EXPECT_TRUE(lane.has_room(routing::ShardId{1}));
  enqueue('a', Millis(2));
  enqueue('b', Millis(2));
  EXPECT_EQ(turns, "");
  pass = {};
  EXPECT_EQ(turns, "a");
}

TEST_F(SlowLaneTest, GivesEachGroupTheSameTimeHoweverManyItHasWaiting) {
  SlowLane::Pass pass = lane.issue(demand(0, Millis(2)));
  for (int i = 0; i < 4; ++i) enqueue('a', Millis(4));
  for (int i = 0; i < 4; ++i) enqueue('b', Millis(2));
  pass = {};
  while (turns.size() < askers.size()) end_a_turn();
  EXPECT_EQ(turns, "abbabbaa");
}

TEST_F(SlowLaneTest, LetsALightGroupGoAheadOfARoundOfHeavyOnes) {
  SlowLane::Pass pass = lane.issue(demand(0, Millis(2)));
  for (const char group : std::string("abcabc")) enqueue(group, Millis(2));
  pass = {};
  while (turns.size() < 4) end_a_turn();
  enqueue('z', Micros(100));
  end_a_turn();
  EXPECT_EQ(turns.substr(0, 5), "abcaz");
}

TEST_F(SlowLaneTest, SpacesRequestsByTheirCostWhenRedisIsFarAway) {
  lane.set_round_trip({}, Millis(10));
  const SlowLane::Pass pass = lane.issue(demand(0, Millis(2)));
  enqueue('a', Millis(2));
  EXPECT_THAT(alarms, ElementsAre(Micros(1700)));
  EXPECT_EQ(turns, "");
  clock.set(clock.now() + alarms.front());
  lane.give_due_turns();
  EXPECT_EQ(turns, "a");
}

TEST_F(SlowLaneTest, PassesOverOneWhoLeftAndTakesBackAPassThatWasNotUsed) {
  SlowLane::Pass pass = lane.issue(demand(0, Millis(2)));
  enqueue('a', Millis(2));
  enqueue('b', Millis(2));
  enqueue('c', Millis(2));
  askers.pop_front();
  pass = {};
  askers.pop_front();
  EXPECT_EQ(turns, "bc");
}

}  // namespace

}  // namespace heatsink::proxy
