#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/listener.h"
#include "heatsink/backend/connection/target.h"
#include "heatsink/backend/server/server.h"
#include "heatsink/base/time.h"
#include "heatsink/config/config.h"
#include "heatsink/net/address.h"
#include "heatsink/net/loop.h"

namespace heatsink::routing {

// Knows where each master is. It asks every sentinel, on a timer and whenever one announces a
// failover, and believes the highest epoch: a sentinel that is behind can't bring an old master
// back.
class SentinelWatch {
 public:
  struct Master {
    net::Address address;
    int64_t epoch = -1;
    std::string obstacle;  // Why it has no address.
    std::vector<net::Address> replicas;
  };

  // `on_news` is called with true when a master has changed, and with false when only its replicas
  // have. It is never called from within a reply.
  SentinelWatch(net::Loop& loop, const config::Config& config, std::function<void(bool)> on_news);

  void configure(const config::Config& config);
  // The master with this backend's name.
  const Master& master(const std::string& name) const { return masters_.at(name); }
  // Whether each master has an address or an obstacle.
  bool has_answers() const;

 private:
  // One sentinel, and what it said last.
  struct Sentinel final : backend::Listener {
    Sentinel(SentinelWatch& owner, const backend::Target& target);
    void ask();
    void ask_about(const std::string& name);
    bool intercept(std::string_view message) override;
    void on_lost(const backend::Failure& /*failure*/, bool /*had_requests*/) override {
      subscribed = false;
    }

    SentinelWatch& watch;
    std::map<std::string, Master> said;
    std::map<std::string, std::vector<net::Address>> said_of_replicas;
    bool subscribed = false;
    // Declared last: its destructor fails the requests in flight, whose callbacks use the other
    // members.
    backend::Server server;
  };

  void ask_all();
  std::vector<net::Address> replicas_of(const std::string& name, const net::Address& master) const;
  void decide(bool without_the_silent);
  bool is_too_soon(const std::string& name, const Master& current, const Master& chosen);
  Master choose(const std::string& name, const Master& current, bool without_the_silent) const;

  net::Loop& loop_;
  std::function<void(bool)> on_news_;
  bool wants_replicas_ = false;
  std::map<std::string, Master> masters_;
  std::map<std::string, Time> outvoted_since_;
  net::Event timer_;
  net::Event announced_;
  net::Event answered_;
  std::list<Sentinel> sentinels_;
};

}  // namespace heatsink::routing
