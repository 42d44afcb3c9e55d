#pragma once

#include <list>
#include <string_view>

#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/listener.h"
#include "heatsink/backend/server/loan.h"
#include "heatsink/backend/server/server.h"
#include "heatsink/command/call.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/resp/lane.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// What MONITOR and SYNC start: output without end, passed on from connections that carry nothing
// else. If one of those is lost, the client is closed.
class Monitor final : public Feature {
 public:
  Monitor(Client& client, const routing::Topology& topology, const command::Call& call);

 private:
  struct Source final : backend::Listener {
    Source(Client& reader, backend::Server& server, bool is_raw)
        : client(reader),
          raw(is_raw),
          loan(server, resp::Lane().with_login(reader.lane().login()), *this) {}
    bool intercept(std::string_view message) override;
    void on_lost(const backend::Failure& /*failure*/, bool /*had_requests*/) override {
      client.kill();
    }
    bool expects_blocking() const override { return raw; }
    bool takes_raw_input() const override { return raw; }

    Client& client;
    bool raw;
    backend::Loan loan;
  };

  void on_client_leaving() override { sources_.clear(); }

  std::list<Source> sources_;
};

void start_monitor(const routing::Topology& topology, Client& client, const command::Call& call);

}  // namespace heatsink::proxy
