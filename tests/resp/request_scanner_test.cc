#include "heatsink/resp/request_scanner.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "heatsink/resp/encode.h"

namespace heatsink::resp {
namespace {

using namespace std::literals;
using Status = RequestScanner::Status;
using Words = std::vector<std::string>;

// Feeds `input` in pieces of `step` bytes, while another client uses the same space in between.
// Returns each request as it would be forwarded and, last, the error if there is one.
Words scan_in_pieces(std::string_view input, size_t step) {
  RequestScanner scanner;
  ScanSpace space;
  Words found;
  std::string pending;
  for (size_t at = 0; at < input.size(); at += step) {
    pending += input.substr(at, step);
    RequestScanner().scan("other client\n", space);
    while (!pending.empty()) {
      const auto [status, size] = scanner.scan(pending, space);
      if (status == Status::kIncomplete) break;
      if (status == Status::kMalformed) return found.push_back(space.error), found;
      if (!space.request.args.empty()) found.emplace_back(space.request.bytes);
      pending.erase(0, size);
    }
  }
  return found;
}

void expect_at_every_split(std::string_view input, const Words& expected) {
  for (size_t step = 1; step <= input.size(); ++step) {
    ASSERT_EQ(scan_in_pieces(input, step), expected) << "in pieces of " << step << ": " << input;
  }
}

TEST(RequestScanner, FindsPipelinedBinaryRequestsHoweverTheyAreSplit) {
  const Words requests{command({"SET", "k\r\n\0"sv, "*1\r\n$1\r\n"}), command({"GET", ""}),
                       command({"ECHO", std::string(123, 'x')})};
  expect_at_every_split(requests[0] + requests[1] + requests[2], requests);
}

TEST(RequestScanner, DropsEmptyRequests) {
  expect_at_every_split("\r\n\n*0\r\n*-1\r\n  \t\r\nPING\n", {command({"PING"})});
}

TEST(RequestScanner, EncodesInlineRequests) {
  expect_at_every_split(
      "SET k \"a b\\x41\\n\\q\"\r\nSET 'it\\'s' ''\n  GET\ta\"b c\" \n",
      {command({"SET", "k", "a bA\nq"}), command({"SET", "it's", ""}), command({"GET", "ab c"})});
}

TEST(RequestScanner, MendsTheTerminatorsThatRedisDoesNotLookAt) {
  expect_at_every_split("*2\rX$3\r\nGET..$1\r\0k\r\n"sv, {command({"GET", "k"})});
}

TEST(RequestScanner, RefusesInRedisWords) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"*01\r\n", "invalid multibulk length"},
      {"*2147483648\r\n", "invalid multibulk length"},
      {"*\r\n", "invalid multibulk length"},
      {"*1\r\n$18446744073709551617\r\n", "invalid bulk length"},
      {"*1\r\n$536870913\r\n", "invalid bulk length"},
      {"*1\r\n$-1\r\n", "invalid bulk length"},
      {"*1\r\n$03\r\nGET\r\n", "invalid bulk length"},
      {"*1\r\n:1\r\n", "expected '$', got ':'"},
      {"GET \"k\n", "unbalanced quotes in request"},
      {"GET 'k'x\n", "unbalanced quotes in request"}};
  for (const auto& [input, error] : cases) {
    expect_at_every_split("PING\n" + input, {command({"PING"}), "ERR Protocol error: " + error});
  }
}

TEST(RequestScanner, RefusesALineWithNoEnd) {
  const std::string endless(kMaxLineBytes + 1, '1');
  EXPECT_EQ(scan_in_pieces(endless, 4096), Words{"ERR Protocol error: too big inline request"});
  EXPECT_EQ(scan_in_pieces("*" + endless, 4096),
            Words{"ERR Protocol error: too big mbulk count string"});
  EXPECT_EQ(scan_in_pieces("*1\r\n$" + endless, 4096),
            Words{"ERR Protocol error: too big bulk count string"});
}

TEST(RequestScanner, AllowsLittleBeforeAuth) {
  ScanSpace space;
  EXPECT_EQ(RequestScanner().scan("*11\r\n", space, false).status, Status::kMalformed);
  EXPECT_EQ(space.error, "ERR Protocol error: unauthenticated multibulk length");
  EXPECT_EQ(RequestScanner().scan("*1\r\n$16385\r\n", space, false).status, Status::kMalformed);
  EXPECT_EQ(space.error, "ERR Protocol error: unauthenticated bulk length");
}

TEST(RequestScanner, DoesNotGoBackOverWhatItHasChecked) {
  RequestScanner scanner;
  ScanSpace space;
  ASSERT_EQ(scanner.scan("*3\r\n$1\r\na\r\n$1", space).status, Status::kIncomplete);
  EXPECT_EQ(scanner.scan("*##########$1\r\nb\r\n", space).status, Status::kIncomplete);
}

TEST(Request, GivesItsArgumentsAsTheyAreEncoded) {
  ScanSpace space;
  RequestScanner().scan("MSET a 1 bb 22\n", space);
  EXPECT_EQ(space.request.encoded(3, 4), "$2\r\nbb\r\n$2\r\n22\r\n");
}

TEST(RequestScanner, TheShortCutForALikeRequestFindsWhatAWholeScanWouldOrNothing) {
  const std::string first = command({"GETRANGE", "key", "0", "1"});
  const std::string second = command({"GETRANGE", std::string(123, 'k'), "", "-10"});
  const auto check = [&](const std::string& input) {
    ScanSpace space;
    RequestScanner().scan(first, space);
    const size_t size = RequestScanner::scan_alike(Opening(space.request), input, space);
    if (size == 0) return false;
    ScanSpace whole;
    EXPECT_EQ(RequestScanner().scan(input, whole).size, size);
    EXPECT_EQ(whole.request.bytes, space.request.bytes);
    EXPECT_TRUE(std::ranges::equal(whole.request.args, space.request.args));
    EXPECT_EQ(space.request.args[0], "GETRANGE");
    return true;
  };
  EXPECT_TRUE(check(second));
  for (size_t at = 0; at < second.size(); ++at) {
    EXPECT_FALSE(check(second.substr(0, at)));
    for (const char wrong : std::string_view("09:/\r\n$*x"))
      check(std::string(second).replace(at, 1, 1, wrong) + first);
  }
}

}  // namespace
}  // namespace heatsink::resp
