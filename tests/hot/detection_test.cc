#include <malloc.h>

#include <cmath>
#include <random>

#include "hot/cache_fixture.h"

namespace heatsink::hot {
namespace {

// GETs of numbered keys, made without parsing or allocating.
class Detection : public CacheFixture {
 protected:
  Detection() {
    configure([](config::Config& config) { config.min_qps = 1000; });
    resp::RequestScanner().scan(bytes_, space_);
  }

  Decision get(uint32_t key) {
    for (size_t at = bytes_.size() - 3; bytes_[at] != '\n'; --at, key /= 10) {
      bytes_[at] = static_cast<char>('0' + key % 10);
    }
    const command::Call call(spec_, space_.request);
    const Access access{call,        {}, ++ticket, 1, kNoTicket, cache.hash_key(call.key(0)),
                        Via::kShared};
    const Decision decision = cache.look_up(access, now);
    if (decision.action == Action::kFill || decision.action == Action::kHitAndRenew) {
      Flight flight;
      cache.launch(decision, access, flight, now);
      cache.land(flight, {"+v\r\n"}, now);
    }
    return decision;
  }

  // Requests one key at a steady rate, and returns the rows that were made meanwhile.
  std::vector<report::HotRow> run_steadily(int qps, Millis length) {
    report::RowQueue queue;
    for (int ms = 1; ms <= length.count(); ++ms) {
      for (int i = qps * (ms - 1) / 1000; i < qps * ms / 1000; ++i) get(1);
      now += Millis(1);
      if (ms % 300 == 0 || cache.window_is_over(now)) report(queue);
    }
    return queue.take_all();
  }

 private:
  std::string bytes_ = "*2\r\n$3\r\nGET\r\n$8\r\n00000000\r\n";
  resp::ScanSpace space_;
  const command::Spec& spec_ = *testing::catalog().find(std::array{std::string_view("get")});
};

// Zipf with exponent 1, by inverting its integral: rank r has the share ln((r+1)/r) / ln(n+1).
struct Zipf {
  static constexpr double kKeys = 10'000'000;

  uint32_t next() { return static_cast<uint32_t>(std::exp(exponent(random))); }
  static double share(uint32_t rank) { return std::log1p(1.0 / rank) / std::log1p(kKeys); }

  std::mt19937_64 random{42};
  std::uniform_real_distribution<double> exponent{0, std::log1p(kKeys)};
};

TEST_F(Detection, FindsJustTheHotOnesAmongTenMillionKeysAtTwoMillionASecondInFixedMemory) {
  constexpr int kPerSecond = 2'000'000;
  Zipf zipf;
  std::vector<bool> found(static_cast<size_t>(Zipf::kKeys) + 1);
  size_t heap_after_first_seconds = 0;
  for (int second = 0; second < 6; ++second) {
    for (int i = 0; i < kPerSecond; ++i, now += Duration(Seconds(1)) / kPerSecond) {
      const uint32_t rank = zipf.next();
      if (get(rank).command != nullptr) found[rank] = true;
    }
    if (second == 1) heap_after_first_seconds = mallinfo2().uordblks;
  }

  int hot = 0;
  for (uint32_t rank = 1; rank < found.size(); ++rank) {
    if (rank > 1000 && !found[rank]) continue;
    const double qps = Zipf::share(rank) * kPerSecond;
    hot += qps > 1100 ? 1 : 0;
    EXPECT_TRUE(found[rank] ? qps >= 900 : qps <= 1100) << "rank " << rank << " at " << qps;
  }
  EXPECT_GT(hot, 100);
  EXPECT_LT(mallinfo2().uordblks, heap_after_first_seconds + 32'768);
}

TEST_F(Detection, CatchesABurstInAFloodWithinAboutMinQpsRequests) {
  Zipf zipf;
  for (int i = 0; i < 750'000; ++i, now += Micros(1)) get(zipf.next());
  int requests = 1;
  for (; get(99'999'999).command == nullptr; ++requests) {
    for (int i = 0; i < 100; ++i, now += Micros(1)) get(zipf.next());
  }
  EXPECT_NEAR(requests, 1000, 50);
}

TEST_F(Detection, ALowMinQpsWorksBesideAFloodOfColdKeys) {
  configure([](config::Config& config) { config.min_qps = 20; });
  bool found = false;
  for (uint32_t i = 1; i <= 400'000; ++i, now += Micros(5)) {
    ASSERT_EQ(get(i).command, nullptr);
    if (i % 5000 == 0) found = get(0).command != nullptr;
  }
  EXPECT_TRUE(found);
}

TEST_F(Detection, ANewlyHotCommandIsReportedAtOnceAndThenOnceAWindow) {
  const std::vector<report::HotRow> first = run_steadily(20'000, Millis(300));
  ASSERT_EQ(first.size(), 1);
  EXPECT_NEAR(first[0].qps(), 20'000, 1000);
  run_steadily(20'000, Millis(4700));

  const std::vector<report::HotRow> later = run_steadily(20'000, Seconds(10));
  ASSERT_EQ(later.size(), 2);
  EXPECT_EQ(later[1].share, 0.1);
  EXPECT_NEAR(later[1].requests, 10'000, 400);
  EXPECT_NEAR(later[1].qps(), 20'000, 800);
  EXPECT_EQ(later[1].hit_rate, 1);
}

TEST_F(Detection, ABurstThatHasEndedIsShownAsItsCountWithinASecond) {
  for (int i = 0; i < 1200; ++i) get(1);
  EXPECT_EQ(run_steadily(0, Millis(900)).back().qps(), 1200);
}

TEST_F(Detection, ACommandThatCoolsToATrickleLeavesTheListWithinTwoSeconds) {
  run_steadily(20'000, Millis(9900));
  const std::vector<report::HotRow> rows = run_steadily(400, Seconds(2));
  ASSERT_FALSE(rows.empty());
  EXPECT_TRUE(rows.back().has_cooled);
  EXPECT_TRUE(run_steadily(400, Seconds(15)).empty());
}

TEST_F(Detection, ARowFollowsATenfoldRiseWithinTwoSeconds) {
  run_steadily(2000, Millis(10'500));
  const std::vector<report::HotRow> rows = run_steadily(20'000, Seconds(2));
  ASSERT_FALSE(rows.empty());
  EXPECT_NEAR(rows.back().qps(), 20'000, 4000);
}

TEST_F(Detection, ACommandWithTooFewSamplesIsReportedFromItsCount) {
  configure([](config::Config& config) { config.min_qps = 5; });
  run_steadily(10, Seconds(10));
  const std::vector<report::HotRow> later = run_steadily(10, Seconds(50));
  EXPECT_EQ(later.size(), 10);
  for (const report::HotRow& row : later) EXPECT_NEAR(row.qps(), 10, 1.5);
}

}  // namespace
}  // namespace heatsink::hot
