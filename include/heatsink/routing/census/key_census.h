#pragma once

#include <functional>
#include <memory>

#include "heatsink/routing/census/key_tally.h"
#include "heatsink/routing/topology/replication_log.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::routing {

// Asks the data whether settings would hide it. It samples each server's keys, and for each that
// isn't where the settings would look, asks the server there whether it has the key too. A server
// that is down, slow or refuses gives no evidence either way.
//
// It has connections of its own, so it disturbs no client, and it never blocks the loop.
class KeyCensus final : private Topology::Observer {
 public:
  // `running` is null at a start.
  static bool is_needed(const config::Config* running, const config::Config& wanted);

  // Within half a second, and never during this call, `done` gets an objection or an empty text.
  KeyCensus(net::Loop& loop, const config::Config* running, const config::Config& wanted,
            std::function<void(const std::string&)> done);
  KeyCensus(const KeyCensus&) = delete;
  KeyCensus& operator=(const KeyCensus&) = delete;
  ~KeyCensus() override { close(); }

 private:
  void on_servers_changed(Topology::Change /*change*/) override {}
  void on_keys_moved(size_t /*group*/) override {}

  void step();
  void begin();
  void learn_history(backend::Server& server);
  std::string conclude();
  void survey(backend::Server& server);
  void sample(backend::Server& server, int db, double key_count);
  void trace(const backend::Server& server, KeyTally::Key key);
  void ask(backend::Connection& connection, const std::string& request,
           std::function<void(std::string_view)> then);
  void close();

  net::Loop& loop_;
  std::function<void(const std::string&)> done_;
  Time deadline_;
  std::vector<int> named_dbs_;  // redis_db first.
  KeyTally tally_;
  std::vector<KeyTally::Key> missing_;
  std::map<std::string, ReplicationState> histories_;  // By server.
  bool has_begun_ = false;
  size_t awaited_ = 0;
  net::Event timer_;
  std::unique_ptr<Topology> running_;
  std::unique_ptr<Topology> wanted_;
};

}  // namespace heatsink::routing
