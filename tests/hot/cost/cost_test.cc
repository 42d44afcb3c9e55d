#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/base/hash.h"
#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/config/config.h"
#include "heatsink/hot/cost/cost_book.h"
#include "heatsink/hot/cost/estimate.h"
#include "heatsink/hot/cost/job.h"
#include "heatsink/hot/cost/load_table.h"
#include "heatsink/hot/cost/sampler.h"
#include "heatsink/hot/policies.h"
#include "heatsink/report/load.h"
#include "heatsink/report/load_row.h"
#include "support/parsed_command.h"

namespace heatsink::hot {
namespace {

TEST(Estimate, IgnoresOneOddSampleAndBelievesTwoInARow) {
  Estimate estimate;
  for (const float sample : {1.F, 1.F, 4000.F, 1.F}) estimate.add(sample, 20);
  EXPECT_FLOAT_EQ(estimate.mean(), 1);
  for (const float sample : {1500.F, 1600.F}) estimate.add(sample, 20);
  EXPECT_FLOAT_EQ(estimate.mean(), 1500);
  for (const float sample : {2.F, 1.F}) estimate.add(sample, 20);
  EXPECT_FLOAT_EQ(estimate.mean(), 2);
}

TEST(Sampler, HasSamplesThatAddUpToAllTheRequests) {
  Sampler sampler(1);
  int64_t sum = 0;
  int samples = 0;
  for (int i = 0; i < 1'000'000; ++i) {
    if (i % 100'000 == 0) sampler.next_slice();
    if (!sampler.is_due(i, 1)) continue;
    sum += sampler.take(i, 1);
    ++samples;
  }
  EXPECT_NEAR(sum, 1'000'000, 512);
  EXPECT_NEAR(samples, 1'000'000 / 256., 500);
}

TEST(Sampler, CountsALightSenderAndAFollowedKeyExactlyBesideAFlood) {
  Sampler sampler(1);
  const auto count = [&](uint64_t key_hash, uint8_t sender) {
    return sampler.is_due(key_hash, sender) ? sampler.take(key_hash, sender) : 0;
  };
  uint32_t of_sender = 0;
  uint32_t of_key = 0;
  for (uint64_t i = 0; i < 1'000'000; ++i) {
    if (i % 100'000 == 0) sampler.next_slice();
    sampler.follow(7);
    count(8, 1);
    if (i % 10'000 != 0) continue;
    of_sender += count(8, 2);
    of_key += count(7, 1);
  }
  EXPECT_EQ(of_sender, 100);
  EXPECT_EQ(of_key, 100);
}

class Costs : public ::testing::Test {
 protected:
  Costs() { loads.configure(settings); }

  static Job job_of(const testing::ParsedCommand& parsed) {
    const command::Call& call = parsed.call();
    return {call.spec(), {&call, 1}, 0, 0, call.key_count() > 0 ? hash_bytes(call.key(0), 1) : 0};
  }
  // Observes one request, as Meter does, and returns what was expected of it.
  Forecast run(const std::string& line, float micros, size_t bytes = 50, uint32_t stands_for = 1) {
    const testing::ParsedCommand parsed(line);
    const Job job = job_of(parsed);
    const Forecast forecast = book.foresee(job, job.kind(), now);
    const report::Load one{1, 1, forecast.micros, forecast.micros, forecast.bytes};
    const bool is_busy =
        !loads.add(job, job.kind(), one * stands_for, forecast.is_costly(), {}, now).empty();
    const bool is_timed = book.on_sent(forecast, true, is_busy, now);
    const Micros taken(static_cast<int64_t>(micros));
    book.on_reply(forecast, {bytes, false, is_timed, taken, taken});
    if (is_timed) book.on_timed(forecast, micros);
    return forecast;
  }
  template <typename Send>
  void for_two_seconds(int per_second, Send send) {
    for (int i = 0; i < 2 * per_second; ++i) {
      now += Micros(1'000'000 / per_second);
      send(std::to_string(i));
      if ((i + 1) % (per_second / 10) != 0) continue;
      book.tick(now);
      loads.tick(now);
    }
  }

  config::Config settings;
  Policies policies{settings};
  CostBook book;
  Sampler sampler{1};
  LoadTable loads{
      policies, sampler,
      [](const Job& /*job*/, std::optional<std::string_view> /*key*/) { return "shard"; }};
  Time now = Time() + Seconds(1000);
};

TEST_F(Costs, AKeyIsHotByRateInAnyPosition) {
  for_two_seconds(3000, [&](const std::string& n) { run("EVAL s 2 order" + n + " stock", 2); });
  const std::vector<report::LoadRow> rows = loads.rows();
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(rows[0].label->key, "stock");
  EXPECT_EQ(rows[0].reason, report::Reason::kRate);
  EXPECT_NEAR(rows[0].load.requests, 3000, 150);
}

TEST_F(Costs, ACostlyScriptIsKnownOnANewKeyAndIsHotByTime) {
  for_two_seconds(200, [&](const std::string& n) { run("EVALSHA abc 1 key" + n, 1500); });
  EXPECT_EQ(run("EVALSHA abc 1 new", 1500).turn, Micros(1500));
  EXPECT_EQ(run("EVALSHA other 1 new", 1).turn, Micros(0));
  const std::vector<report::LoadRow> rows = loads.rows();
  ASSERT_EQ(rows.size(), 1);
  EXPECT_EQ(rows[0].label->command, "EVALSHA abc");
  EXPECT_EQ(rows[0].reason, report::Reason::kTime);
  EXPECT_NEAR(rows[0].load.busy_percent(), 30, 3);
}

TEST_F(Costs, LargeValuesPutNoSmallGetInTheSlowLane) {
  int delayed = 0;
  for_two_seconds(100, [&](const std::string& n) {
    run("GET big" + n, 5, 1 << 20);
    delayed += run("GET small" + n, 1).turn > Micros(0) ? 1 : 0;
  });
  EXPECT_LE(delayed, 1);
  EXPECT_GT(run("GET big7", 5, 1 << 20).turn, Micros(0));
}

TEST_F(Costs, TheTimeThatLargeValuesTakeIsNotPutDownToAKeyThatIsKnownToBeSmall) {
  run("GET small", 1);
  for_two_seconds(100, [&](const std::string& n) { run("GET big" + n, 100, 1 << 20); });
  for (int i = 0; i < 200; ++i) {
    const testing::ParsedCommand parsed("GET other" + std::to_string(i));
    const Forecast forecast = book.foresee(job_of(parsed), job_of(parsed).kind(), now);
    book.on_reply(forecast, {.bytes = 50});
    EXPECT_EQ(book.foresee(job_of(parsed), job_of(parsed).kind(), now).turn, Micros(0));
  }
}

TEST_F(Costs, ARushOnASlowKeyTakesTurnsUntilItsFirstTimingIsBack) {
  const testing::ParsedCommand parsed("BITCOUNT seats");
  const Job job = job_of(parsed);
  const auto foresee = [&] { return book.foresee(job, job.kind(), now); };
  book.on_sent(foresee(), true, false, now);
  EXPECT_TRUE(foresee().is_unmeasured);
  book.on_reply(foresee(), {.bytes = 9, .round_trip = Millis(50), .delay = Millis(50)});
  EXPECT_TRUE(book.watches(job.key_hash, job.spec));
  EXPECT_TRUE(book.on_sent(foresee(), true, false, now));
  EXPECT_GT(foresee().turn, Micros(0));
  book.on_reply(foresee(), {.bytes = 9, .was_timed = true});
  book.on_timed(foresee(), 1);
  EXPECT_EQ(foresee().turn, Micros(0));
}

TEST_F(Costs, SamplesOfTenMillionKeysMakeNothingHotAndTakeNoMemory) {
  const size_t heap_before = mallinfo2().uordblks;
  for_two_seconds(40'000, [&](const std::string& n) { run("GET key" + n, 1, 50, 128); });
  EXPECT_TRUE(loads.rows(true).empty());
  EXPECT_LT(mallinfo2().uordblks, heap_before + 32'768);
}

}  // namespace

}  // namespace heatsink::hot
