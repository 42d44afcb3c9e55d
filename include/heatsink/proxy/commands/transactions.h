#pragma once

#include <string_view>

#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/config/config.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/commands/backend_facts.h"
#include "heatsink/proxy/commands/own_command.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// MULTI, EXEC and DISCARD, and what becomes of the commands between them.
class Transactions {
 public:
  Transactions(const config::Config& config, routing::Topology& topology, DataPath& data,
               BackendFacts& facts, report::ProxyCounters& counters)
      : config_(config), topology_(topology), data_(data), facts_(facts), counters_(counters) {}

  static void multi(Client& client, const command::Call& call);
  // For a client with an open transaction. `own` is null if the command is for Redis.
  void enqueue(Client& client, const command::Call& call, const OwnCommand* own);
  // Whether EXEC must be the only request that the client has in flight.
  bool runs_alone(const Client& client, const command::Call& call) const;
  void exec(Client& client, const command::Call& call);
  void discard(Client& client, const command::Call& call);

  // Answers a command that can't be run at all. As in Redis, that dooms an open transaction.
  // `spec` is null if the command is unknown.
  void reject(Client& client, const command::Spec* spec, std::string_view error);

 private:
  std::string_view refusal(const Client& client, const command::Call& call, const OwnCommand* own);
  void refuse_nesting(Client& client, const command::Call& call);
  void run(Client& client, const resp::Request& exec);

  const config::Config& config_;
  routing::Topology& topology_;
  DataPath& data_;
  BackendFacts& facts_;
  report::ProxyCounters& counters_;
};

}  // namespace heatsink::proxy
