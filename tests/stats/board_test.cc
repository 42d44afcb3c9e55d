#include "heatsink/stats/board.h"

#include <gtest/gtest.h>

namespace heatsink::stats {
namespace {

class Traffic : public ::testing::Test {
 protected:
  void run(int seconds, uint64_t qps) {
    for (int tick = 0; tick < 4 * seconds; ++tick) {
      snapshot.taken += Millis(250);
      snapshot.proxy.requests += qps / 4;
      report::RowQueue no_rows;
      exchange.offer(no_rows, snapshot);
      board.drain(exchange);
    }
  }
  size_t active() const { return board.alerts().active().size(); }

  report::Snapshot snapshot{.config = std::make_shared<config::Config>()};
  report::Exchange exchange;
  Board board;
};

TEST_F(Traffic, ASurgeIsRaisedOnceAndResolvedOnce) {
  run(120, 2000);
  for (int swing = 0; swing < 4; ++swing) {
    run(5, 8000);
    EXPECT_EQ(active(), 1);
    run(5, 5600);
  }
  EXPECT_TRUE(board.alerts().resolved().empty());
  run(5, 2000);
  EXPECT_EQ(active(), 0);
  ASSERT_EQ(board.alerts().resolved().size(), 1);
  EXPECT_EQ(board.alerts().resolved()[0].kind, Alert::kTrafficSurge);
}

TEST_F(Traffic, ABlipOrATrickleIsNoSurge) {
  run(60, 20);
  run(20, 800);
  run(1, 50'000);
  run(5, 20);
  EXPECT_EQ(active() + board.alerts().resolved().size(), 0);
}

TEST_F(Traffic, ALastingRiseBecomesTheBaseline) {
  run(300, 2000);
  run(100, 9000);
  EXPECT_EQ(active(), 1);
  run(400, 9000);
  EXPECT_EQ(active(), 0);
  EXPECT_EQ(board.timeline().points().size(), Timeline::kPoints);
}

TEST_F(Traffic, ARowThatReturnsWithoutHavingCooledIsOneEpisode) {
  const auto list_and_unlist = [&](Time hot_since) {
    report::RowQueue rows;
    rows.push({.id = 7,
               .label = std::make_shared<report::Label>(),
               .window = snapshot.window,
               .hot_since = hot_since});
    exchange.offer(rows, snapshot);
    board.drain(exchange);
    snapshot.window += 2;
    run(1, 0);
    return board.past_episodes().all().size();
  };
  EXPECT_EQ(list_and_unlist(Time()), 1);
  EXPECT_EQ(list_and_unlist(Time()), 1);
  EXPECT_EQ(list_and_unlist(snapshot.taken), 2);
}

TEST(Episodes, ManySlightOnesDoNotPushOutTheWorst) {
  Episodes episodes;
  episodes.add({.peak_qps = 100'000});
  for (int i = 0; i < 5000; ++i) episodes.add({.peak_qps = 1500});
  EXPECT_EQ(episodes.all().size(), Episodes::kCapacity);
  EXPECT_EQ(episodes.all().front().peak_qps, 100'000);
  EXPECT_EQ(episodes.dropped(), 4001);
}

}  // namespace
}  // namespace heatsink::stats
