#pragma once

#include <deque>

#include "heatsink/base/time.h"
#include "heatsink/config/config.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/routing/topology/fixed_topology.h"
#include "simulation/few_commands.h"
#include "simulation/peer.h"

namespace heatsink::simulation {

// Real Clients, the real DataPath and HotCache, and make-believe shards. Every reply is checked
// against the promises in docs/consistency.md.
class Simulation : private routing::Topology::Observer {
 public:
  explicit Simulation(uint64_t seed);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() override;

  // Throws std::logic_error at a violation.
  void run();
  uint64_t turns_waited_for() const { return counters_.slow_lane_waits; }
  uint64_t hits() const { return counters_.hits + counters_.mget_key_hits; }

 private:
  void on_servers_changed(routing::Topology::Change /*change*/) override {}
  void on_keys_moved(size_t /*group*/) override {}

  void step();
  void pass_time();
  Peer connect();
  Command choose_command();
  void ask(Peer& client);
  void send(Peer& client, Command command, std::vector<Command> queued = {});
  void reload();
  void fail_requests_in_flight();
  void settle();
  void receive(Peer& client);
  void check(Peer& client, const Request& request, std::string_view reply);
  bool is_excused(const Request& request, const command::Call& call, size_t key,
                  const FakeRedis::Outcome& outcome);
  void check_key(Peer& client, const Request& request, const command::Call& call, size_t key,
                 const FakeRedis::Outcome& outcome);
  void check_read(Peer& client, const Request& request, size_t key,
                  const FakeRedis::Outcome& outcome);
  void check_age(const Request& request, size_t key, int version, Duration allowance) const;

  Dice dice_;
  TurnClock clock_;
  config::Config config_;
  report::ProxyCounters counters_;
  net::Loop loop_;
  routing::FixedTopology placement_{loop_, config_, *this};  // It never connects.
  FakeRedis redis_;
  proxy::DataPath data_;
  proxy::BackendFacts facts_{placement_};
  proxy::Transactions transactions_{config_, placement_, data_, facts_, counters_};
  FewCommands commands_{transactions_};
  proxy::Clients clients_;
  std::vector<Peer> peers_;
  bool has_users_;
  size_t write_percent_;
  bool prewarms_;
  // Some faults show only where commands keep cooling off, and others only where time never leaps.
  size_t leap_percent_ = std::array<size_t, 4>{0, 1, 1, 20}[dice_.below(4)];
  size_t outside_write_percent_ = dice_.chance(25) ? 70 : 3 * write_percent_;
  size_t cuts_in_1000_ = dice_.chance(20) ? 6 : 1;
  uint64_t step_ = 0;
  Versions acknowledged_{};
  Versions promised_{};  // No read that starts now may see less.
};

}  // namespace heatsink::simulation
