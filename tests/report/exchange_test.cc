#include "heatsink/report/exchange.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

namespace heatsink::report {
namespace {

TEST(RowQueue, DropsAndCountsTheColdestAndKeepsTheOrder) {
  RowQueue curr_queue;
  RowQueue shadow_queue;
  curr_queue.push({.id = 9999, .requests = 9999});
  shadow_queue.merge_from(curr_queue);
  for (uint64_t id = 0; id < 3000; ++id) curr_queue.push({.id = id, .requests = id / 2});
  shadow_queue.merge_from(curr_queue);

  const std::vector<HotRow> rows = shadow_queue.take_all();
  ASSERT_EQ(rows.size(), RowQueue::kCapacity);
  EXPECT_EQ(shadow_queue.dropped(), 3001 - RowQueue::kCapacity);
  EXPECT_EQ(rows[0].id, 9999);
  EXPECT_EQ(rows[1].requests, 476);
  EXPECT_EQ(rows.back().id, 2999);
  EXPECT_TRUE(curr_queue.take_all().empty());
}

TEST(Exchange, AccountsForEveryRowWhileBothThreadsRun) {
  constexpr uint64_t kRows = 20'000;
  Exchange exchange;
  std::atomic<bool> done = false;
  std::jthread reactor([&] {
    RowQueue curr_queue;
    for (uint64_t id = 0; id < kRows; ++id) {
      curr_queue.push({.id = id, .label = std::make_shared<Label>(), .requests = id});
      if (id % 100 == 0) exchange.offer(curr_queue, {});
    }
    while (!exchange.offer(curr_queue, {})) std::this_thread::yield();
    done = true;
  });

  RowQueue rows;
  Snapshot snapshot;
  uint64_t received = 0;
  for (bool last = false; !last;) {
    last = done;
    exchange.collect(rows, snapshot);
    received += rows.take_all().size();
  }
  EXPECT_EQ(received + rows.dropped(), kRows);
}

}  // namespace
}  // namespace heatsink::report
