#include "heatsink/proxy/data/cache_stage.h"

#include "proxy/data/stage_fixture.h"

namespace heatsink::proxy {
namespace {

class CacheStageTest : public StageTest {
 protected:
  // Asks until the command is hot, and gives the fill that follows this reply.
  void fill(const std::string& words, std::string_view reply) {
    while (offer(stage, start(three, words)) &&
           passed.back()->decision.action != hot::Decision::Action::kFill)
      answer_oldest(reply);
    Request::Extras& extras = passed.back()->more();
    extras.fill = make_pooled<Fill>(requests.cache, clock, extras.riders);
    extras.fill->launch(passed.back()->decision, passed.back()->access, backends);
    answer_oldest(reply);
  }

  const std::function<bool(const Request&)> never = [](const Request& /*request*/) {
    return false;
  };
  CacheStage stage{requests, {never, never}, next};
};

TEST_F(CacheStageTest, FinishesAHitAndPassesTheRest) {
  fill("GET a", ":1\r\n");
  EXPECT_FALSE(offer(stage, start(one, "GET a")));
  EXPECT_EQ(one.newly_received(), ":1\r\n");
  EXPECT_EQ(counters.hits, 1);
  EXPECT_TRUE(offer(stage, start(one, "GET b")));
}

TEST_F(CacheStageTest, MakesARenewalThatNoClientWaitsFor) {
  fill("GET a", ":1\r\n");
  clock.set(clock.now() + Millis(config.expire_ms * 3 / 4));
  EXPECT_FALSE(offer(stage, start(one, "GET a")));
  EXPECT_EQ(one.newly_received(), ":1\r\n");
  ASSERT_EQ(passed.size(), 1);
  EXPECT_TRUE(passed[0]->caller == nullptr &&
              passed[0]->decision.action == hot::Decision::Action::kFill);
}

TEST_F(CacheStageTest, KeepsAnMgetWholeIfAColdKeyIsOnTheHotOnesShard) {
  fill("MGET a", "*1\r\n:1\r\n");
  EXPECT_TRUE(offer(stage, start(one, "MGET x a y")));
  EXPECT_EQ(words_of(*passed[0]), "MGET x a y");
}

TEST_F(CacheStageTest, PassesOnlyTheColdKeysOfAnMgetThatIsEventual) {
  config.consistency = config::Consistency::kEventual;
  requests.cache.configure(config);
  fill("MGET a", "*1\r\n:1\r\n");
  EXPECT_FALSE(offer(stage, start(one, "MGET x a y")));
  ASSERT_EQ(passed.size(), 1);
  EXPECT_EQ(words_of(*passed[0]), "MGET x y");
  answer_oldest("*2\r\n:8\r\n:9\r\n");
  EXPECT_EQ(one.newly_received(), "*3\r\n:8\r\n:1\r\n:9\r\n");
  EXPECT_EQ(counters.mget_key_hits, 1);
}

TEST_F(CacheStageTest, FinishesARequestThatIsOverItsLimit) {
  config.rules = {{.match = "a", .limit_qps = 1}};
  requests.cache.configure(config);
  EXPECT_TRUE(offer(stage, start(one, "INCR a")));
  EXPECT_FALSE(offer(stage, start(two, "INCR a")));
  EXPECT_EQ(two.newly_received(), kThrottled);
  EXPECT_EQ(counters.throttled, 1);
  EXPECT_EQ(requests.last_throttled(), "INCR a");
}

}  // namespace
}  // namespace heatsink::proxy
