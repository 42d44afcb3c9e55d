#include "heatsink/proxy/data/order_stage.h"

#include "proxy/data/stage_fixture.h"

namespace heatsink::proxy {
namespace {

class OrderStageTest : public StageTest {
 protected:
  ReplicaChoice replicas{config, backends, scheduler};
  bool may_follow = false;
  OrderStage stage{requests, replicas, [this](Request& /*request*/) { return may_follow; }};
};

TEST_F(OrderStageTest, KeepsARequestThatCouldOvertakeUntilTheEarlierOneIsAnswered) {
  Request& rename = start(one, "RENAME a b");
  ASSERT_TRUE(offer(stage, rename) && rename.can_be_overtaken);
  one.trail.key_guard.note_sent(rename.access);
  EXPECT_TRUE(offer(stage, start(two, "GET b")));

  Request& read = start(one, "GET b");
  EXPECT_FALSE(offer(stage, read));
  EXPECT_TRUE(one.is_parked() && !read.is_due());
  answer_oldest("+OK\r\n");
  ASSERT_TRUE(read.is_due());
  EXPECT_NE(&read.access.lane, &one.lane());  // It may yet outlast its client.
  read.go_on();
  EXPECT_TRUE(offer(stage, read) && !one.is_parked());
}

TEST_F(OrderStageTest, LetsOnlyReadsFollowAReadAtAReplica) {
  Request& first = start(one, "GET a");
  offer(stage, first);
  one.trail.loose_reads = {.last = first.access.ticket, .is_at_replicas = true};
  EXPECT_TRUE(offer(stage, start(one, "GET b")));
  EXPECT_FALSE(offer(stage, start(one, "SET a 1")));
}

TEST_F(OrderStageTest, AsksWhetherARequestMayFollowASharedRead) {
  Request& first = start(one, "GET a");
  offer(stage, first);
  one.trail.loose_reads = {.series = 7, .last = first.access.ticket};
  may_follow = true;
  EXPECT_TRUE(offer(stage, start(one, "GET b")));
  may_follow = false;
  EXPECT_FALSE(offer(stage, start(one, "GET c")));
}

TEST_F(OrderStageTest, KeepsAWriteUntilTheReadsBeforeItAreAnsweredAndThenMixes) {
  offer(stage, start(two, "SET a 1"));
  EXPECT_EQ(two.lane().track(), resp::Track::kWrites);
  offer(stage, start(one, "GET a"));
  EXPECT_EQ(one.lane().track(), resp::Track::kReads);

  Request& write = start(one, "SET a 2");
  EXPECT_FALSE(offer(stage, write));
  answer_oldest("+OK\r\n");
  answer_oldest("$1\r\n1\r\n");
  ASSERT_TRUE(write.is_due());
  write.go_on();
  EXPECT_TRUE(offer(stage, write) && offer(stage, start(one, "GET a")));
  EXPECT_EQ(write.access.lane.track(), resp::Track::kMixed);
}

}  // namespace
}  // namespace heatsink::proxy
