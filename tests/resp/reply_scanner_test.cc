#include "heatsink/resp/reply_scanner.h"

#include <gtest/gtest.h>

namespace heatsink::resp {
namespace {

TEST(ReplyScanner, FindsTheEndOfEveryKindOfReplyAtEverySplit) {
  for (const std::string reply : {"+OK\r\n",
                                  "-ERR x\r\n",
                                  "-1\r\n",
                                  "-ERR a\nb\r\n",
                                  ":-5\r\n",
                                  "$-1\r\n",
                                  "$0\r\n\r\n",
                                  "$4\r\n\r\n\r\n\r\n",
                                  "*-1\r\n",
                                  "*0\r\n",
                                  "*2\r\n*1\r\n:1\r\n*2\r\n$-1\r\n-ERR\r\n",
                                  "_\r\n",
                                  ",1.5\r\n",
                                  "#t\r\n",
                                  "(123\r\n",
                                  "=5\r\ntxt:a\r\n",
                                  "!3\r\nERR\r\n",
                                  "%1\r\n+a\r\n~1\r\n+b\r\n",
                                  "|1\r\n+ttl\r\n:1\r\n$1\r\nv\r\n",
                                  ">2\r\n+a\r\n+b\r\n"}) {
    ReplyScanner scanner;
    for (size_t size = 0; size < reply.size(); ++size) {
      ASSERT_EQ(scanner.scan(reply.substr(0, size)), ReplyScanner::kIncomplete) << reply;
    }
    EXPECT_EQ(scanner.scan(reply + "+NEXT\r\n"), reply.size()) << reply;
    EXPECT_EQ(scanner.scan(reply), reply.size()) << reply;
  }
}

TEST(ReplyScanner, RefusesWhatIsNotAReply) {
  for (const char* bad : {"HTTP/1.1 400\r\n", "$1\r\nabc\r\n", "$x\r\n", "$-2\r\n", "*\r\n",
                          "$99999999999999999999\r\n", "*1\r\n?\r\n"}) {
    EXPECT_EQ(ReplyScanner().scan(bad), ReplyScanner::kMalformed) << bad;
  }
}

TEST(ReplyScanner, TakesDeepNestingInItsStride) {
  std::string deep;
  for (int i = 0; i < 200'000; ++i) deep += "*1\r\n";
  EXPECT_EQ(ReplyScanner().scan(deep + ":1\r\n"), deep.size() + 4);
}

}  // namespace
}  // namespace heatsink::resp
