// The three kinds of port that heatsink has when it presents itself as a sentinel.
#pragma once

#include "heatsink/proxy/client/client.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/fanout/server_reports.h"

namespace heatsink::proxy {

// sentinel_listen. It needs no password, because it tells nothing but heatsink's own name and
// addresses, and nothing that a client sends here reaches a backend.
class SentinelPort final : public Commands {
 public:
  SentinelPort(const config::Config& config, const command::Catalog& catalog)
      : config_(config), catalog_(catalog) {}

  void greet(Client& client) override;
  void run(Client& client, const resp::Request& request) override;

 private:
  void answer(Client& client, const command::Call& call, resp::Writer& out) const;
  std::string info(const Client& client) const;

  const config::Config& config_;
  const command::Catalog& catalog_;
};

// listen and tls_listen, which serve as the master and as a sentinel too. Clients often have no
// password for their sentinels, so until one has logged in, it may greet us as it would a sentinel.
class MasterPort final : public Commands {
 public:
  MasterPort(Commands& server, SentinelPort& sentinel) : server_(server), sentinel_(sentinel) {}

  void greet(Client& client) override { server_.greet(client); }
  void run(Client& client, const resp::Request& request) override;

 private:
  Commands& server_;
  SentinelPort& sentinel_;
};

// replica_listen. It serves what the master does, and only calls itself a replica.
class ReplicaPort final : public Commands {
 public:
  ReplicaPort(const config::Config& config, const command::Catalog& catalog,
              routing::Topology& topology, Commands& server)
      : config_(config), catalog_(catalog), topology_(topology), server_(server) {}

  void greet(Client& client) override;
  void run(Client& client, const resp::Request& request) override;

 private:
  const config::Config& config_;
  const command::Catalog& catalog_;
  routing::Topology& topology_;
  Commands& server_;
};

}  // namespace heatsink::proxy
