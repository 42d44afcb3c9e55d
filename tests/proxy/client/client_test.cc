#include "heatsink/proxy/client/client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <string>
#include <string_view>

#include "heatsink/backend/completion.h"
#include "heatsink/base/text.h"
#include "heatsink/command/catalog.h"
#include "heatsink/config/config.h"
#include "heatsink/net/fd.h"
#include "heatsink/net/loop.h"
#include "heatsink/proxy/client/clients.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/topology/fixed_topology.h"
#include "heatsink/routing/topology/topology.h"
#include "proxy/fake_backends.h"

namespace heatsink::proxy {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// A real Client and DataPath on a socket pair, with fakes for the commands and the backends.
class ClientTest : public ::testing::Test, public Commands, public routing::Topology::Observer {
 protected:
  ClientTest() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
    peer = net::Fd(ends[0]);
    clients.accept(net::Fd(ends[1]), nullptr, *this);
  }
  ~ClientTest() override {
    clients.close_all();
    backends.out.answer_all({"-ERR the test is over\r\n"});
  }

  Client& client() const { return *clients.find(1); }
  // Sends the lines, lets the loop turn a few times, and returns what the client has been sent.
  std::string exchange(std::string_view lines = "") {
    EXPECT_EQ(write(peer.get(), lines.data(), lines.size()), std::ssize(lines));
    for (int turn = 0; turn < 5; ++turn) loop.turn(false);
    std::string received(4096, '\0');
    received.resize(std::max<ssize_t>(read(peer.get(), received.data(), received.size()), 0));
    return received;
  }

  void run(Client& asker, const resp::Request& request) override {
    ++commands_run;
    handler(asker, request);
  }
  void on_servers_changed(routing::Topology::Change /*change*/) override {}
  void on_keys_moved(size_t /*group*/) override {}

  net::Loop loop;
  config::Config config{.backends = {{}}, .min_qps = 2};
  report::ProxyCounters counters;
  command::Catalog catalog;
  routing::FixedTopology topology{loop, config, *this};
  FakeBackends backends{topology};
  DataPath data{config, backends, loop.clock(), [](Time /*time*/) {}, counters, 1};
  Clients clients{{loop, config, counters, catalog, topology, data}};
  net::Fd peer;
  int commands_run = 0;
  Client::Continuation handler = [](Client& asker, const resp::Request& /*request*/) {
    asker.answer("+own\r\n");
  };
};

TEST_F(ClientTest, GivesRepliesInTheOrderOfItsRequests) {
  EXPECT_EQ(exchange("GET a\nPING\nGET b\n"), "");
  backend::Completion first = backends.out.pop();
  backends.answer_oldest(":2\r\n");
  EXPECT_EQ(exchange(), "");
  std::move(first).answer({":1\r\n"});
  EXPECT_EQ(exchange(), ":1\r\n+own\r\n:2\r\n");
}

TEST_F(ClientTest, TakesNothingWhileItIsParkedAndGoesOnWhenWoken) {
  client().park(Client::kTopology);
  EXPECT_EQ(exchange("PING\n"), "");
  client().wake(Client::kTopology);
  EXPECT_EQ(exchange(), "+own\r\n");
}

TEST_F(ClientTest, GivesADeferredRequestToItsContinuationAndNotToItsHandler) {
  handler = [this](Client& asker, const resp::Request& /*request*/) {
    backends.out.push(asker.defer_until_answered(
        [](Client& same, const resp::Request& request, const resp::Reply& reply) {
          same.answer(concat({"+", request.args[1], reply.bytes}));
        }));
  };
  EXPECT_EQ(exchange("ECHO this\nGET a\n"), "");
  EXPECT_THAT(backends.newly_sent(), IsEmpty());
  backends.answer_oldest(":7\r\n");
  EXPECT_EQ(exchange(), "+this:7\r\n");
  EXPECT_THAT(backends.newly_sent(), ElementsAre("GET a"));
  EXPECT_EQ(commands_run, 1);
  EXPECT_EQ(counters.requests, 2);
}

TEST_F(ClientTest, HoldsARequestThatCouldOvertakeARedirectedOne) {
  exchange("RENAME a b\nGET c\nGET b\n");
  EXPECT_THAT(backends.newly_sent(), ElementsAre("RENAME a b", "GET c"));
  backends.out.answer_all({"+OK\r\n"});
  exchange();
  EXPECT_THAT(backends.newly_sent(), ElementsAre("GET b"));
}

TEST_F(ClientTest, NeverSendsTheWaitingRequestOfAClientThatWasKilled) {
  exchange("RENAME a b\nSET b 1\n");
  backends.answer_oldest("+OK\r\n");
  client().kill();
  exchange();
  EXPECT_THAT(backends.newly_sent(), ElementsAre("RENAME a b"));
}

TEST_F(ClientTest, SharesOneFillUntilItsOwnWrite) {
  exchange("GET a\nGET a\nGET a\n");
  backends.out.answer_all({":1\r\n"});
  exchange();
  backends.newly_sent();
  EXPECT_EQ(exchange("GET a\nINCR a\nGET a\nGET a\n"), ":1\r\n");
  EXPECT_THAT(backends.newly_sent(), ElementsAre("INCR a", "GET a"));
  backends.out.answer_all({":2\r\n"});
  EXPECT_EQ(exchange(), ":2\r\n:2\r\n:2\r\n");
}

TEST_F(ClientTest, SendsTheRestOfAPipelineBehindAReadThatJoinsANewFill) {
  exchange("GET a\nGET a\n");
  backends.out.answer_all({":1\r\n"});
  exchange();
  backends.newly_sent();
  exchange("GET a\nGET a\nGET b\n");
  EXPECT_THAT(backends.newly_sent(), ElementsAre("GET a", "GET b"));
}

TEST_F(ClientTest, SharesACheapReadOnlyIfItsPipelineHasLittleElse) {
  config.consistency = config::Consistency::kLinearizable;
  data.configure();
  const std::string hot = "*2\r\n$3\r\nGET\r\n$1\r\na\r\n";
  exchange(hot + hot + hot);
  backends.out.answer_all({":1\r\n"});
  exchange();
  backends.newly_sent();
  exchange(hot + hot + "*2\r\n$3\r\nGET\r\n$1\r\nb\r\n");
  EXPECT_THAT(backends.newly_sent(), ElementsAre("GET a", "GET a", "GET b"));
  backends.out.answer_all({":1\r\n"});
  exchange();
  exchange(hot + hot + "PING\n");
  data.on_alarm();
  EXPECT_THAT(backends.newly_sent(), ElementsAre("GET a"));
}

TEST_F(ClientTest, SendsDataCommandsToTheDispatcherOnlyWhileAFeatureMustSeeThem) {
  struct ForTwoCommands final : Feature {
    ForTwoCommands() : Feature(kSeesEveryCommand) {}
    void after_command() override { ++seen; }
    bool is_over() const override { return seen == 2; }
    int seen = 0;
  };
  client().features().start<ForTwoCommands>();
  EXPECT_EQ(exchange("GET a\nGET b\nGET c\n"), "+own\r\n+own\r\n");
  EXPECT_THAT(backends.newly_sent(), ElementsAre("GET c"));
  EXPECT_EQ(client().features().find<ForTwoCommands>(), nullptr);
}

}  // namespace

}  // namespace heatsink::proxy
