#include "heatsink/stats/routes.h"

#include <gtest/gtest.h>
#include <json/json.h>

#include <sstream>

namespace heatsink::stats {
namespace {

class Routes : public ::testing::Test {
 protected:
  void hand_over(uint64_t window, const std::vector<report::HotRow>& rows = {}) {
    report::RowQueue queue;
    for (report::HotRow row : rows) {
      row.label = std::make_shared<report::Label>(report::Label{"GET k", std::to_string(row.id)});
      queue.push(row);
    }
    exchange.offer(queue, {.window = window, .config = std::make_shared<config::Config>()});
    board.drain(exchange);
  }

  Json::Value hotkeys(const Parameters& parameters = {}) const {
    Json::Value document;
    std::istringstream(respond(board, "/hotkeys", parameters, Time()).body) >> document;
    return document["hotkeys"];
  }

  report::Exchange exchange;
  Board board;
};

TEST_F(Routes, ScaleSamplesBackAndListTheHottestFirst) {
  hand_over(1,
            {{.id = 1, .requests = 2000},
             {.id = 2, .requests = 24105, .share = 0.1, .observed = Seconds(5), .hit_rate = 0.5}});
  EXPECT_EQ(hotkeys()[0]["qps"], 48210);
  EXPECT_EQ(hotkeys()[0]["hit_qps"], 24105);
  EXPECT_EQ(hotkeys()[1]["qps"], 2000);
  EXPECT_EQ(hotkeys({{"limit", "1"}}).size(), 1);
  EXPECT_EQ(hotkeys().size(), 2) << "reading changes nothing";
}

TEST_F(Routes, ARowStandsUntilTheWindowAfterItsOwnIsOver) {
  hand_over(1, {{.id = 1, .window = 0}, {.id = 2, .window = 0}});
  hand_over(1);
  EXPECT_EQ(hotkeys().size(), 2);
  hand_over(2, {{.id = 2, .window = 1}});
  ASSERT_EQ(hotkeys().size(), 1);
  EXPECT_EQ(hotkeys()[0]["key"], "2");
}

TEST_F(Routes, HealthFollowsTheReactor) {
  hand_over(0);
  EXPECT_EQ(respond(board, "/healthz", {}, Time() + Seconds(1)).status, 200);
  EXPECT_EQ(respond(board, "/healthz", {}, Time() + Seconds(4)).status, 503);
}

TEST_F(Routes, RefuseWhatTheyDoNotKnow) {
  hand_over(0);
  EXPECT_EQ(respond(board, "/nope", {}, Time()).status, 404);
  EXPECT_EQ(respond(board, "/hotkeys", {{"limit", "-1"}}, Time()).status, 400);
  EXPECT_EQ(respond(board, "/hotkeys", {{"limit", "ten"}}, Time()).status, 400);
}

}  // namespace
}  // namespace heatsink::stats
