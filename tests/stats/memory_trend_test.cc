#include "heatsink/stats/memory_trend.h"

#include <gtest/gtest.h>

namespace heatsink::stats {
namespace {

// The forecast for a shard of 1,000 MB, after a reading in each of so many seconds.
std::optional<MemoryTrend::Forecast> after(int seconds, double (*megabytes_at)(int second)) {
  MemoryTrend trend;
  for (int second = 0; second <= seconds; ++second)
    trend.add({.read_at = Time() + Seconds(1000 + second),
               .most = 1'000'000'000,
               .lasting = static_cast<uint64_t>(1e6 * megabytes_at(second))});
  return trend.forecast();
}

TEST(MemoryTrend, LooksFurtherAheadTheLongerGrowthHasLasted) {
  const auto fast = [](int second) { return 10.0 * second; };
  EXPECT_FALSE(after(2, fast));
  EXPECT_NEAR(after(3, fast).value_or(MemoryTrend::Forecast()).seconds_left, 97, 0.1);
  const auto slow = [](int second) { return 0.1 * second; };
  EXPECT_FALSE(after(100, slow));
  EXPECT_NEAR(after(300, slow).value_or(MemoryTrend::Forecast()).seconds_left, 9700, 1);
}

TEST(MemoryTrend, TakesNoStepAndNoWobbleForGrowth) {
  for (int seconds = 0; seconds < 400; ++seconds) {
    EXPECT_FALSE(after(seconds, [](int second) { return second < 50 ? 100.0 : 900; })) << seconds;
    EXPECT_FALSE(after(seconds, [](int second) { return 900 + 0.01 * (second % 7); })) << seconds;
  }
}

}  // namespace
}  // namespace heatsink::stats
