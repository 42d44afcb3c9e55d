#include "heatsink/proxy/schedule/window.h"

#include <gtest/gtest.h>

#include <deque>
#include <list>

namespace heatsink::proxy {
namespace {

using Admission = Window::Admission;

// Connections that each keep one request waiting or in flight, and a Redis that runs them in order.
class WindowTest : public ::testing::Test {
 protected:
  struct Client final : FairQueue::Waiter {
    Client(uint64_t id, uint64_t sender, Duration real_cost, Duration expected)
        : demand{.client = id, .sender = sender, .first = expected}, cost(real_cost) {}
    bool has_hung_up() const override { return hung_up; }
    bool is_blocked() const override { return blocked; }

    Demand demand;
    Duration cost;
    Duration served{};
    bool hung_up = false;
    bool blocked = false;
  };

  WindowTest() {
    clock.set(Time() + Seconds(100));
    window.tick({}, Seconds(5));
  }

  Client& add(uint64_t sender, Duration cost, std::optional<Duration> forecast = {}) {
    Client& client =
        clients.emplace_back(clients.size() + 1, sender, cost, forecast.value_or(cost));
    ask(client);
    return client;
  }
  void ask(Client& client) {
    const Admission admission = window.admit(client.demand);
    admission == Admission::kWait ? window.enqueue(client, client.demand) : send(client, admission);
  }
  void send(Client& client, Admission admission) {
    proxy::Run& run = window.open(client.demand, admission);
    const bool is_timed = window.wants_timing(run, client.demand);
    for (int i = 0; is_timed && i < 2; ++i) run.expect_time();
    run.add(true, 0, client.demand.first);
    window.close(run);
    in_redis.push_back({&client, &run, is_timed});
  }
  void give_turns() {
    while (FairQueue::Waiter* waiter = window.next())
      send(*static_cast<Client*>(waiter), Admission::kTurn);
  }
  // Returns whose request it was.
  Client& answer_oldest() {
    const auto [client, run, is_timed] = in_redis.front();
    in_redis.pop_front();
    pass(client->cost);
    if (is_timed) run->on_time(Micros(0));
    run->on_reply(0, false);
    if (is_timed) run->on_time(std::chrono::floor<Micros>(client->cost));
    client->served += client->cost;
    return *client;
  }
  void run_for(Duration time) {
    for (const Time end = clock.now() + time; clock.now() < end; give_turns()) ask(answer_oldest());
  }
  void pass(Duration time) { clock.set(clock.now() + time); }
  double share_of(uint64_t sender) const {
    double own = 0;
    double all = 0;
    for (const Client& client : clients) {
      all += to_seconds(client.served);
      own += client.demand.sender == sender ? to_seconds(client.served) : 0;
    }
    return own / all;
  }

  struct Sent {
    Client* client;
    proxy::Run* run;
    bool is_timed;
  };
  TurnClock clock;
  std::function<void(Time)> ring_at = [](Time /*time*/) {};
  Window window{routing::ShardId(), clock, ring_at};
  std::list<Client> clients;
  std::deque<Sent> in_redis;
};

TEST_F(WindowTest, AlwaysAdmitsOneRequestAndThenOnlyLightOnes) {
  add(10, Seconds(1));
  add(11, Millis(2));
  add(10, Micros(1));
  EXPECT_EQ(in_redis.size(), 2);
  EXPECT_EQ(window.waiting(), 1);
}

TEST_F(WindowTest, KeepsARoundTripOfWorkInFlightToADistantShard) {
  window.tick(Millis(9), Seconds(5));
  for (int i = 0; i < 20; ++i) add(10, Millis(2));
  for (int step = 0; step < 95; ++step, give_turns()) pass(Micros(100));
  EXPECT_EQ(in_redis.size(), 5);
}

TEST_F(WindowTest, GivesASenderNothingForMoreConnections) {
  for (int i = 0; i < 104; ++i) add(i < 4 ? 10 : 11, Micros(500));
  run_for(Seconds(1));
  EXPECT_NEAR(share_of(10), 0.5, 0.02);
}

TEST_F(WindowTest, GivesAnEvenShareToASenderThatCantFillAWideWindow) {
  for (int i = 0; i < 430; ++i) add(i < 30 ? 10 : 11, Micros(40));
  run_for(Seconds(1));
  EXPECT_NEAR(share_of(10), 0.5, 0.05);
}

TEST_F(WindowTest, GivesASenderLittleForManyLightConnections) {
  for (int i = 0; i < 1004; ++i) add(i < 4 ? 10 : 11, Micros(i < 4 ? 500 : 20));
  run_for(Seconds(1));
  EXPECT_NEAR(share_of(10), 0.5, 0.05);
}

TEST_F(WindowTest, SharesASendersTimeEvenlyAmongItsConnections) {
  for (int i = 0; i < 20; ++i) add(10, Micros(i % 2 == 0 ? 200 : 900));
  run_for(Seconds(1));
  for (const Client& client : clients) EXPECT_NEAR(to_seconds(client.served), 0.05, 0.005);
}

TEST_F(WindowTest, LetsNoOneSkipItsTurnAmongEquals) {
  for (int i = 0; i < 200; ++i) add(10, Micros(60));
  run_for(Millis(100));
  Client& equal = answer_oldest();
  EXPECT_EQ(window.admit(equal.demand), Admission::kWait);
  EXPECT_EQ(window.admit({.client = 1000, .sender = 10, .first = Micros(1)}), Admission::kLight);
}

TEST_F(WindowTest, NarrowsOnlyForATinyRequestThatFindsTheShardBusy) {
  const auto room_for_cheap_requests = [this] {
    const size_t before = in_redis.size();
    while (window.has_room(Micros(40))) add(10, Micros(40));
    return in_redis.size() - before;
  };
  room_for_cheap_requests();
  while (!in_redis.empty()) answer_oldest();
  add(11, Micros(1));
  answer_oldest();
  EXPECT_EQ(room_for_cheap_requests(), 100);
  add(11, Micros(1));
  while (!in_redis.empty()) answer_oldest();
  EXPECT_EQ(room_for_cheap_requests(), 25);
}

TEST_F(WindowTest, StaysWideWhileAllRequestsAreEquallyTiny) {
  while (window.has_room(Micros(10))) add(10, Micros(10));
  EXPECT_EQ(in_redis.size(), 400);
}

TEST_F(WindowTest, RefillsAWideWindowInBatches) {
  while (window.has_room(Micros(40))) add(10, Micros(40));
  while (!window.has_room(Micros(40))) answer_oldest();
  EXPECT_EQ(in_redis.size(), 49);
}

TEST_F(WindowTest, ChargesWhatARunCostsAndNotWhatWasForecast) {
  for (int i = 0; i < 10; ++i) {
    add(10, Micros(900), Micros(200));
    add(11, Micros(200), Micros(900));
  }
  run_for(Seconds(1));
  EXPECT_NEAR(share_of(10), 0.5, 0.02);
}

TEST_F(WindowTest, GivesNoCreditForALongIdleTime) {
  for (int i = 0; i < 10; ++i) add(10, Micros(500));
  run_for(Seconds(1));
  for (Client& client : clients) client.served = {};
  for (int i = 0; i < 10; ++i) add(11, Micros(500));
  run_for(Millis(50));
  EXPECT_NEAR(share_of(11), 0.5, 0.05);
}

TEST_F(WindowTest, PutsClientsThatHaveHungUpBehindOneThatIsThere) {
  for (int i = 0; i < 600; ++i) add(10, Millis(2)).hung_up = true;
  const Client& live = add(10, Millis(2));
  int ahead = 0;
  for (; &answer_oldest() != &live; give_turns()) ++ahead;
  EXPECT_LE(ahead, 2);
  for (give_turns(); !in_redis.empty(); give_turns()) answer_oldest();
  EXPECT_EQ(window.waiting(), 0);
}

TEST_F(WindowTest, GoesOnBesideARunThatIsStuckButSendsNothingBehindIt) {
  add(10, Millis(2));
  add(10, Millis(2)).blocked = true;
  const Client& reader = add(10, Millis(2));
  pass(Millis(30));
  give_turns();
  ASSERT_EQ(in_redis.size(), 2);
  EXPECT_EQ(in_redis.back().client, &reader);

  answer_oldest();
  answer_oldest();
  give_turns();
  EXPECT_EQ(window.waiting(), 0);
}

TEST_F(WindowTest, LetsAllThroughOnceARunHasTimedOut) {
  for (int i = 0; i < 10; ++i) add(10, Millis(2));
  pass(Seconds(5));
  in_redis.front().run->on_reply(0, true);
  give_turns();
  EXPECT_EQ(window.waiting(), 0);
}

TEST_F(WindowTest, NoticesAQueueAtRedisThatItsForecastsMissed) {
  for (int i = 0; i < 10; ++i) add(10, Millis(5), Micros(2));
  EXPECT_TRUE(window.is_calm());
  run_for(Millis(200));
  EXPECT_TRUE(in_redis.back().is_timed);
  EXPECT_GT(window.habits_of(1)->costs(0)[1], Millis(4));

  while (!in_redis.empty()) answer_oldest();
  pass(Seconds(3));
  window.tick({}, Seconds(5));
  window.forget_idle_clients();
  EXPECT_TRUE(window.is_calm() && window.is_unused());
}

}  // namespace
}  // namespace heatsink::proxy
