#include "heatsink/proxy/commands/own_commands.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>

#include "heatsink/command/catalog.h"
#include "heatsink/command/spec.h"
#include "heatsink/command/table.h"
#include "heatsink/config/config.h"
#include "heatsink/fleet/member.h"
#include "heatsink/net/loop.h"
#include "heatsink/proxy/client/clients.h"
#include "heatsink/proxy/commands/backend_facts.h"
#include "heatsink/proxy/commands/transactions.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/routing/topology/fixed_topology.h"
#include "heatsink/routing/topology/topology.h"
#include "proxy/fake_backends.h"

namespace heatsink::proxy {
namespace {

struct Deaf final : routing::Topology::Observer {
  void on_servers_changed(routing::Topology::Change /*change*/) override {}
  void on_keys_moved(size_t /*group*/) override {}
};

TEST(OwnCommands, HaveAHandlerForEveryCommandThatTheTableLeavesToHeatsink) {
  net::Loop loop;
  const config::Config config{.backends = {{}}};
  report::ProxyCounters counters;
  const command::Catalog catalog;
  Deaf observer;
  routing::FixedTopology topology(loop, config, observer);
  FakeBackends backends{topology};
  DataPath data(
      config, backends, loop.clock(), [](Time /*time*/) {}, counters, 1);
  const Clients clients({loop, config, counters, catalog, topology, data});
  BackendFacts facts(topology);
  Transactions transactions(config, topology, data, facts, counters);
  std::optional<fleet::Member> fleet;
  routing::Inquiries inquiries{loop, topology};
  Logins logins(loop, config, topology, inquiries, clients, counters);
  Rights rights(loop, config, inquiries);
  const OwnCommands own = make_own_commands(
      {loop, config, topology, data, clients, facts, transactions, fleet, logins, rights});

  for (const command::Spec& spec : command::builtin_commands())
    EXPECT_EQ(own.contains(spec.name), spec.route == command::Route::kOwn) << spec.name;
  for (const auto& [name, row] : own) EXPECT_TRUE(row.run || row.write) << name;
}

}  // namespace

}  // namespace heatsink::proxy
