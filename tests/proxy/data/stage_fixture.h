#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "heatsink/proxy/request/requests.h"
#include "heatsink/proxy/schedule/scheduler.h"
#include "heatsink/routing/topology/fixed_topology.h"
#include "proxy/fake_backends.h"
#include "support/parsed_command.h"

namespace heatsink::proxy {

// A caller with no socket.
class FakeCaller final : private net::Stream::Owner, public Caller {
 public:
  FakeCaller(uint64_t id, net::Loop& loop, report::ProxyCounters& counters)
      : Caller(id, loop, *this, counters) {}

  std::string newly_received() {
    return stream_.output_size() > 0 ? std::string(stream_.output().take_bytes().view()) : "";
  }
  bool is_parked() const { return parked_ != 0; }
  void leave() { give_up_last(replies_.size()); }

 private:
  const hot::Sender& sender() override { return sender_; }
  bool tracks_keys() const override { return false; }
  bool has_hung_up() const override { return false; }
  void take_more_input() override {}
  size_t on_input(std::string_view bytes) override { return bytes.size(); }
  void on_input_end(int /*error*/) override {}
  void on_flushed(int /*error*/) override {}
  void on_replies_piling_up() override {}

  hot::Sender sender_{{"client"}};
};

// All that one stage needs. The stage behind it is `next`, which only collects.
class StageTest : public ::testing::Test, public routing::Topology::Observer {
 protected:
  StageTest() { clock.set(Time() + Seconds(1)); }
  void TearDown() override {
    for (FakeCaller* caller : {&one, &two, &three}) caller->leave();
    while (!passed.empty()) answer_oldest("-ERR the test is over\r\n");
    backends.out.answer_all({"-ERR the test is over\r\n"});
  }

  void on_servers_changed(routing::Topology::Change /*change*/) override {}
  void on_keys_moved(size_t /*group*/) override {}

  Request& start(FakeCaller& caller, const std::string& words) {
    const command::Call& call = commands.emplace_back(words).call();
    return requests.start(
        caller, requests.access_of(caller, call, requests.cache.hash_key(call.key(0))), 0);
  }
  // Gives the request to the stage and, if it passes, to `next`.
  template <typename Tested>
  bool offer(Tested& stage, Request& request) {
    const bool passes = stage.pass(request);
    if (passes) next(request);
    return passes;
  }
  void answer_oldest(std::string_view reply) {
    Request* oldest = passed.front();
    passed.pop_front();
    oldest->complete({reply});
  }
  static std::string words_of(const Request& request) {
    std::string words;
    for (const std::string_view arg : request.call().request().args)
      words += concat({words.empty() ? "" : " ", arg});
    return words;
  }

  net::Loop loop;
  TurnClock clock;
  config::Config config{.backends = {{}}, .min_qps = 2};
  report::ProxyCounters counters;
  routing::FixedTopology topology{loop, config, *this};
  FakeBackends backends{topology};
  Scheduler scheduler{clock, [](Time /*time*/) {}};
  Requests requests{config, backends, clock, [](Time /*time*/) {}, counters, 1};
  std::deque<testing::ParsedCommand> commands;
  FakeCaller one{1, loop, counters};
  FakeCaller two{2, loop, counters};
  FakeCaller three{3, loop, counters};
  std::deque<Request*> passed;
  Next next = [this](Request& request) {
    request.keep_call();
    passed.push_back(&request);
  };
};

}  // namespace heatsink::proxy
