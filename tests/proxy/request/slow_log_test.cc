#include "heatsink/proxy/request/slow_log.h"

#include "proxy/data/stage_fixture.h"

namespace heatsink::proxy {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

class SlowLogTest : public StageTest {
 protected:
  void send(FakeCaller& caller, const std::string& words) {
    Request& request = start(caller, words);
    requests.slow_log.follow(request);
    next(request);
  }
  void answer_after(Duration wait) {
    clock.set(clock.now() + wait);
    answer_oldest(":1\r\n");
  }
  // Each as its command and the number of requests that it is among.
  std::vector<std::string> listed() {
    clock.set(clock.now() + Millis(100));
    requests.slow_log.tick();
    std::vector<std::string> found;
    for (const report::SlowRequest& entry : requests.slow_log.entries()->slow)
      found.push_back(concat({entry.command, " ", std::to_string(entry.among)}));
    return found;
  }
};

TEST_F(SlowLogTest, RequestsThatWereSentTogetherAreAllSuspectsThoughOneIsAnsweredSooner) {
  send(one, "HGETALL small");
  send(two, "DEL huge");
  answer_after(Millis(200));
  answer_after(Millis(6));
  EXPECT_THAT(listed(), UnorderedElementsAre("HGETALL 2", "DEL 2"));
}

TEST_F(SlowLogTest, AtMostThreeSuspectsOfOneStallAreListed) {
  for (const char* words : {"DEL a", "DEL b", "DEL c", "DEL d", "DEL e"}) send(one, words);
  answer_after(Millis(200));
  while (!passed.empty()) answer_after({});
  EXPECT_THAT(listed(), ElementsAre("DEL 5", "DEL 5", "DEL 5"));
}

TEST_F(SlowLogTest, ARequestThatWasSentLaterIsNotBlamedForBeingAnsweredLast) {
  send(one, "DEL huge");
  clock.set(clock.now() + Millis(3));
  send(two, "HGETALL small");
  answer_after(Millis(200));
  answer_after(Millis(6));
  EXPECT_THAT(listed(), ElementsAre("DEL 1"));
}

TEST_F(SlowLogTest, ASlowRequestBehindAnotherIsListedToo) {
  send(one, "DEL huge");
  send(two, "HGETALL large");
  answer_after(Millis(200));
  answer_after(report::SlowRequests::kSlowFrom);
  EXPECT_THAT(listed(), ElementsAre("DEL 1", "HGETALL 1"));
}

}  // namespace
}  // namespace heatsink::proxy
