#pragma once

#include <list>

#include "heatsink/backend/lease.h"
#include "heatsink/proxy/client.h"

namespace heatsink::proxy {

// What MONITOR and SYNC start: output without end, passed on from connections that carry nothing
// else. If one is lost, the client is closed.
class Feed {
 public:
  Feed(Client& client, const command::Call& call);

 private:
  struct Source final : backend::Listener {
    Source(Client& reader, backend::Server& server, bool is_raw);
    bool intercept(std::string_view message) override;
    void on_lost(bool /*with_requests*/) override { client.kill(); }

    Client& client;
    bool raw;
    backend::Lease lease;
  };

  std::list<Source> sources_;
};

Outcome start_feed(Client& client, const command::Call& call);

}  // namespace heatsink::proxy
