#include <gtest/gtest.h>

#include "heatsink/hot/cost/party_table.h"
#include "support/parsed_command.h"

namespace heatsink::hot {
namespace {

TEST(PartyTable, KeepsTheHeavyAmongAMillionNames) {
  PartyTable table;
  Time now = Time() + Seconds(1000);
  const testing::ParsedCommand set("SET batch:1 v");
  const Job job{set.call().spec(), {&set.call(), 1}, 0, 0, 1};
  const Sender etl({"etl"});
  table.tick(now);
  for (int i = 1; i <= 10'000; ++i) {
    now += Micros(200);
    table.add(job, Sender({std::to_string(i)}), {.requests = 100}, now);
    if (i % 10 == 0) table.add(job, etl, {.requests = 2}, now);
    if (i % 500 == 0) table.tick(now);
  }
  const report::PartyRows rows = table.rows([](uint32_t /*shard*/) { return "shard"; }, now);
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].party->prefix, "batch:");
  EXPECT_NEAR(rows[0].load.requests, 501'000, 5000);
  EXPECT_EQ(rows[1].party->client, "etl");
  EXPECT_NEAR(rows[1].load.requests, 1000, 100);
  EXPECT_GT(table.dropped(), 5000);
}

}  // namespace
}  // namespace heatsink::hot
