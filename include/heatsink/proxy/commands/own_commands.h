#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>

#include "heatsink/config/config.h"
#include "heatsink/fleet/member.h"
#include "heatsink/net/loop.h"
#include "heatsink/proxy/client/clients.h"
#include "heatsink/proxy/commands/backend_facts.h"
#include "heatsink/proxy/commands/logins.h"
#include "heatsink/proxy/commands/own_command.h"
#include "heatsink/proxy/commands/rights.h"
#include "heatsink/proxy/commands/transactions.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// The parts that handlers may be bound to. Each handler is given only those that it names.
struct CommandServices {
  net::Loop& loop;
  const config::Config& config;
  routing::Topology& topology;
  DataPath& data;
  const Clients& clients;
  BackendFacts& facts;
  Transactions& transactions;
  std::optional<fleet::Member>& fleet;
  Logins& logins;
  Rights& rights;
};

// Keyed by the name in the command's spec.
using OwnCommands = std::unordered_map<std::string_view, OwnCommand>;

OwnCommands make_own_commands(const CommandServices& services);

}  // namespace heatsink::proxy
