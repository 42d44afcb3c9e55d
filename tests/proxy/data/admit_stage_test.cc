#include "heatsink/proxy/data/admit_stage.h"

#include "proxy/data/stage_fixture.h"

namespace heatsink::proxy {
namespace {

class AdmitStageTest : public StageTest {
 protected:
  bool offer_costly(FakeCaller& caller, const std::string& words) {
    Request& request = start(caller, words);
    requests.observe(request);
    request.seen()->forecast.turn = Millis(5);
    const bool passes = offer(stage, request);
    stage.on_sent();
    return passes;
  }

  ReplicaChoice replicas{config, backends, scheduler};
  AdmitStage stage{requests, scheduler, replicas, next};
};

TEST_F(AdmitStageTest, KeepsACostlyRequestAndItsClientUntilTheOneAheadIsAnswered) {
  EXPECT_TRUE(offer_costly(one, "SMEMBERS a"));
  EXPECT_FALSE(offer_costly(two, "SMEMBERS b"));
  EXPECT_TRUE(offer(stage, start(three, "GET c")));
  stage.on_sent();
  stage.send_due();
  EXPECT_TRUE(passed.size() == 2 && two.is_parked());

  answer_oldest(":1\r\n");
  stage.send_due();
  ASSERT_EQ(passed.size(), 2);
  EXPECT_EQ(passed[1]->call().key(0), "b");
  EXPECT_TRUE(passed[1]->is_late() && !two.is_parked());
  EXPECT_GT(passed[1]->access.ticket, passed[0]->access.ticket);
}

TEST_F(AdmitStageTest, ClaimsTheKeysOfAWriteThatWaitsSoThatANewHolderHearsOfIt) {
  EXPECT_TRUE(offer_costly(one, "SMEMBERS a"));
  EXPECT_FALSE(offer_costly(two, "SUNIONSTORE b c"));
  const std::unique_ptr<Leases::Claim>& claim = two.waiting()->extras->claim;
  ASSERT_TRUE(claim);
  EXPECT_EQ(claim->written.hashes.at(0), requests.cache.hash_key("b"));
}

TEST_F(AdmitStageTest, NeverSendsTheRequestOfAClientThatLeftThoughItsTurnHadCome) {
  offer_costly(one, "SMEMBERS a");
  offer_costly(two, "SMEMBERS b");
  offer_costly(three, "SMEMBERS c");
  answer_oldest(":1\r\n");
  two.leave();
  stage.send_due();
  ASSERT_EQ(passed.size(), 1);
  EXPECT_EQ(passed[0]->call().key(0), "c");
}

TEST_F(AdmitStageTest, SendsRedisNothingOfItsOwnUntilThereIsAQueue) {
  stage.begin_input(one, 0);
  for (int i = 0; i < 100; ++i) EXPECT_TRUE(offer(stage, start(one, "GET a")));
  stage.end_input();
  EXPECT_EQ(passed.front()->run, passed.back()->run);
  while (!passed.empty()) answer_oldest("$-1\r\n");
  offer_costly(one, "SMEMBERS a");
  EXPECT_EQ(backends.times_asked, 0);

  offer_costly(two, "SMEMBERS b");
  answer_oldest(":1\r\n");
  stage.send_due();
  EXPECT_EQ(backends.times_asked, 2);
}

TEST_F(AdmitStageTest, ForgetsARequestThatStartsAgain) {
  offer_costly(one, "SMEMBERS a");
  offer_costly(two, "SMEMBERS b");
  two.waiting()->wait_for_replies(Stage::kOrder);
  EXPECT_EQ(scheduler.waiting(topology.shards()[0].id()), 0);
  EXPECT_TRUE(two.waiting()->is_due());
}

}  // namespace
}  // namespace heatsink::proxy
