#include "heatsink/proxy/data/combine_stage.h"

#include "proxy/data/stage_fixture.h"

namespace heatsink::proxy {
namespace {

class CombineStageTest : public StageTest {
 protected:
  bool share(FakeCaller& caller, const std::string& words) {
    Request& request = start(caller, words);
    request.decision.action = hot::Decision::Action::kShare;
    return offer(stage, request);
  }
  void merge(FakeCaller& caller, const std::string& words) {
    Request& request = start(caller, words);
    request.decision.action = hot::Decision::Action::kKeyByKey;
    request.more().hot_keys = {0};
    EXPECT_FALSE(offer(stage, request));
  }

  CombineStage stage{requests, [](Time /*time*/) {}, next};
};

TEST_F(CombineStageTest, LetsReadsShareOnlyARequestThatIsYetToBeSent) {
  EXPECT_FALSE(share(one, "GET a") || share(two, "GET a"));
  stage.send_due();
  EXPECT_FALSE(share(three, "GET a"));
  stage.send_due();
  ASSERT_EQ(passed.size(), 1);
  answer_oldest(":1\r\n");
  EXPECT_EQ(one.newly_received() + two.newly_received() + three.newly_received(), ":1\r\n:1\r\n");
  stage.send_due();
  answer_oldest(":2\r\n");
  EXPECT_EQ(three.newly_received(), ":2\r\n");
  EXPECT_EQ(counters.hits, 1);
}

TEST_F(CombineStageTest, TakesRidersWhileALaterStageKeepsTheRound) {
  share(one, "GET a");
  stage.send_due();
  passed[0]->wait(std::make_unique<Request::Place>());
  share(two, "GET a");
  one.leave();
  passed[0]->go_on();
  answer_oldest(":1\r\n");
  EXPECT_EQ(two.newly_received(), ":1\r\n");
}

TEST_F(CombineStageTest, PassesAReadWhoseClientAwaitsSomethingElse) {
  EXPECT_TRUE(offer(stage, start(one, "SET a 1")));
  EXPECT_TRUE(share(one, "GET a"));
}

TEST_F(CombineStageTest, MergesMgetsAndSendsEachAloneAfterAnError) {
  merge(one, "MGET hot x");
  merge(two, "MGET hot y");
  stage.send_due();
  EXPECT_EQ(words_of(*passed.at(0)), "MGET hot x y");
  answer_oldest("-NOPERM\r\n");
  ASSERT_EQ(passed.size(), 2);
  EXPECT_EQ(words_of(*passed[0]) + ", " + words_of(*passed[1]), "MGET hot x, MGET hot y");
}

}  // namespace
}  // namespace heatsink::proxy
