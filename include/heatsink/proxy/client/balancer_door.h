#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include "heatsink/base/time.h"
#include "heatsink/config/config.h"
#include "heatsink/net/fd.h"
#include "heatsink/net/loop.h"
#include "heatsink/net/proxy_header.h"
#include "heatsink/report/snapshot.h"

namespace heatsink::proxy {

// Under proxy_protocol, holds each new connection until its PROXY header has come. It reads no byte
// past the header, since TLS may follow.
class BalancerDoor {
 public:
  using Admit = std::function<void(net::Fd, std::unique_ptr<net::Relayed>)>;

  BalancerDoor(net::Loop& loop, const config::Config& config, report::ProxyCounters& counters)
      : loop_(loop), config_(config), counters_(counters) {}

  void receive(net::Fd fd, Admit admit);
  // Closes the connections whose header has taken longer than timeout_ms.
  void tick();
  void close_all() { arrivals_.clear(); }

 private:
  struct Arrival {
    net::Fd fd;  // Empty once it has been admitted or closed.
    Admit admit;
    Time since;
    std::string header = {};
    std::unique_ptr<net::Event> readable = {};
  };

  void read(Arrival& arrival);
  void turn_away(Arrival& arrival, std::string_view reason);

  net::Loop& loop_;
  const config::Config& config_;
  report::ProxyCounters& counters_;
  std::list<Arrival> arrivals_;
};

}  // namespace heatsink::proxy
