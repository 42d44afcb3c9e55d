#include "heatsink/proxy/data/upstream_stage.h"

#include "proxy/data/stage_fixture.h"

namespace heatsink::proxy {
namespace {

class UpstreamStageTest : public StageTest {
 protected:
  hot::Decision::Action send_after_look_up(FakeCaller& caller, const std::string& words) {
    Request& request = start(caller, words);
    const hot::Decision decision = request.decision =
        requests.cache.look_up(request.access, clock.now());
    decision.reply != nullptr ? request.complete(resp::Reply::of(*decision.reply))
                              : stage.send(request);
    return decision.action;
  }
  void fill(std::string_view reply) {
    while (send_after_look_up(three, "GET a") != hot::Decision::Action::kHit)
      backends.answer_oldest(reply);
  }

  UpstreamStage stage{requests};
};

TEST_F(UpstreamStageTest, TellsTheCacheOfAWriteAsItIsSent) {
  fill(":1\r\n");
  Request& write = start(one, "INCR a");
  EXPECT_EQ(send_after_look_up(two, "GET a"), hot::Decision::Action::kHit);
  stage.send(write);
  EXPECT_EQ(one.trail.first_write, write.access.ticket);
  EXPECT_EQ(send_after_look_up(two, "GET a"), hot::Decision::Action::kFill);
}

TEST_F(UpstreamStageTest, ALateReadReplacesTheReplyThatWasCachedWhileItWaited) {
  Request& late = start(one, "GET a");
  late.enter(Stage::kAdmit);
  late.wait(std::make_unique<Request::Place>());
  fill(":1\r\n");
  late.go_on();
  stage.send(late);
  backends.answer_oldest(":2\r\n");
  EXPECT_EQ(send_after_look_up(one, "GET a"), hot::Decision::Action::kHit);
  EXPECT_EQ(one.newly_received(), ":2\r\n:2\r\n");
}

}  // namespace
}  // namespace heatsink::proxy
