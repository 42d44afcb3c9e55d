#pragma once

#include <deque>

#include "heatsink/base/time.h"
#include "heatsink/config/config.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/report/snapshot.h"
#include "simulation/fake_client.h"

namespace heatsink::simulation {

// The real DataPath and HotCache, between make-believe clients and a make-believe Redis. Every
// reply is checked against the promises in docs/consistency.md.
class Simulation {
 public:
  explicit Simulation(uint64_t seed);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() { fail_all_requests(); }  // A violation leaves some, which refer to their clients.

  // Throws std::logic_error at a violation.
  void run();
  uint64_t turns_waited_for() const { return counters_.slow_lane_waits; }
  uint64_t hits() const { return counters_.hits + counters_.mget_key_hits; }

 private:
  void step();
  Command choose_command();
  void ask(FakeClient& client);
  void reload();
  void on_reply(Request& request);
  void fail_all_requests();
  void settle();

  void check(FakeClient& client, const Request& request);
  void check_read(FakeClient& client, const Request& request, size_t key,
                  const FakeRedis::Outcome& outcome);
  void check_age(const Request& request, size_t key, int version, Duration allowance) const;

  Dice dice_;
  TurnClock clock_;
  config::Config config_;
  report::ProxyCounters counters_;
  FakeRedis redis_;
  proxy::DataPath data_;
  std::deque<FakeClient> clients_;
  size_t write_percent_;
  bool prewarms_;
  uint64_t step_ = 0;
  uint64_t stale_replies_before_step_ = 0;
  Versions acknowledged_{};
  Versions promised_{};  // No read that starts now may see less.
};

}  // namespace heatsink::simulation
