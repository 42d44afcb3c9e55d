#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "heatsink/hot/hot_cache.h"
#include "support/parsed_command.h"

namespace heatsink::hot {

using Action = Decision::Action;

// Drives a HotCache as the proxy does, with a clock and a network that the test controls.
class CacheFixture : public ::testing::Test {
 protected:
  struct Reader {
    uint64_t id = 1;
    Ticket oldest_unanswered = kNoTicket;
    resp::Lane lane;
  };

  CacheFixture() {
    configure([](config::Config& config) { config.min_qps = 10; });
  }

  template <typename Edit>
  void configure(Edit edit) {
    edit(settings);
    cache.configure(settings);
  }
  void pass_time_to(Time time) {
    cache.advance(time);
    while (cache.elect_some()) {
    }
  }
  void report(report::RowQueue& queue) {
    pass_time_to(now);
    while (cache.report_some(now, queue)) {
    }
  }

  // Launches a flight if the cache asks for one, and keeps the reply of a hit in `hit`.
  Action request(const std::string& line, const Reader& reader) {
    const testing::ParsedCommand parsed(line);
    const Access access{parsed.call(),
                        reader.lane,
                        ++ticket,
                        reader.id,
                        reader.oldest_unanswered,
                        cache.hash_key(parsed.call().key(0)),
                        Via::kShared};
    pass_time_to(now);
    const Decision decision = cache.look_up(access, now);
    hit = decision.reply != nullptr ? decision.reply->view() : "";
    if (decision.action == Action::kFill || decision.action == Action::kHitAndRenew) {
      cache.launch(decision, access, flights.emplace_back(), now);
    }
    return decision.action;
  }
  Action request(const std::string& line) { return request(line, Reader()); }

  void land_oldest(std::string_view reply) {
    cache.land(flights.front(), {reply}, now);
    flights.pop_front();
  }

  // The next request for it is the one that passes min_qps.
  void warm(const std::string& line) {
    for (int i = 0; i < settings.min_qps; ++i) ASSERT_EQ(request(line), Action::kForward);
  }
  void cache_reply(const std::string& line, std::string_view reply) {
    warm(line);
    ASSERT_EQ(request(line), Action::kFill);
    land_oldest(reply);
  }

  WrittenKeys begin_write(const std::string& line, const resp::Lane& lane = {}) {
    const testing::ParsedCommand parsed(line);
    WrittenKeys keys;
    cache.begin_write({parsed.call(), lane, ++ticket, 99, kNoTicket}, keys, now);
    return keys;
  }
  void write(const std::string& line) { cache.end_write(begin_write(line)); }

  // The latest row of each command, by its text.
  std::map<std::string, report::HotRow> rows() {
    report::RowQueue queue;
    report(queue);
    std::map<std::string, report::HotRow> by_text;
    for (const report::HotRow& row : queue.take_all()) by_text[row.label->command] = row;
    return by_text;
  }

  config::Config settings;
  Time now = Time() + Seconds(1000);
  // A key's group is its length.
  HotCache cache{settings, 1, [](std::string_view, int) { return "shard"; },
                 [](std::string_view key) { return key.size(); }, now};
  Ticket ticket = 0;
  std::deque<Flight> flights;
  std::string hit;
};

}  // namespace heatsink::hot
