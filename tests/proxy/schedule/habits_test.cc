#include "heatsink/proxy/schedule/habits.h"

#include <gtest/gtest.h>

namespace heatsink::proxy {
namespace {

// Has the client send many runs that each take 250 µs, and returns how many of them were timed.
int runs_timed(Habits& habits, BySlowness<uint32_t> requests) {
  constexpr Micros kEach{250};
  int timed = 0;
  for (int run = 0; run < 1000; ++run) {
    const bool is_timed = habits.is_due_for_timing(1, kEach);
    habits.learn_size(requests, 0);
    if (is_timed) habits.learn_time(1, requests, kEach);
    timed += is_timed ? 1 : 0;
  }
  return timed;
}

TEST(Habits, SeldomTimesLongRunsOfQuickCommands) {
  Habits habits;
  EXPECT_NEAR(runs_timed(habits, {250, 0}), 40, 10);
}

TEST(Habits, TimesEveryLongRunWithASlowCommandInIt) {
  Habits habits;
  runs_timed(habits, {250, 0});
  EXPECT_GE(runs_timed(habits, {100, 1}), 999);
}

TEST(Habits, ARunOfQuickCommandsIsNotChargedForTheTimeThatRedisWasDescheduled) {
  Habits habits;
  runs_timed(habits, {250, 0});
  habits.learn_time(1, {250, 0}, Millis(20));
  EXPECT_NEAR(to_seconds(habits.usual_time(250)), 250e-6, 25e-6);
}

}  // namespace
}  // namespace heatsink::proxy
