#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "heatsink/command/catalog.h"
#include "heatsink/config/config.h"
#include "heatsink/config/load.h"
#include "heatsink/fleet/member.h"
#include "heatsink/net/address.h"
#include "heatsink/net/alarm.h"
#include "heatsink/net/listener.h"
#include "heatsink/net/loop.h"
#include "heatsink/proxy/client/balancer_door.h"
#include "heatsink/proxy/client/clients.h"
#include "heatsink/proxy/commands/backend_facts.h"
#include "heatsink/proxy/commands/dispatcher.h"
#include "heatsink/proxy/commands/logins.h"
#include "heatsink/proxy/commands/rights.h"
#include "heatsink/proxy/commands/sentinel_ports.h"
#include "heatsink/proxy/commands/transactions.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/proxy/prewarmer.h"
#include "heatsink/proxy/request/backends.h"
#include "heatsink/proxy/upkeep.h"
#include "heatsink/report/exchange.h"
#include "heatsink/report/overflows.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/routing/census/key_census.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// The reactor. It owns every part, wires them together, and passes the servers' news on to those
// that it concerns. Each folder uses only those before it: data/, client/, commands/.
// data/data_path.h shows a request's path.
class Proxy final : private routing::Topology::Observer {
 public:
  // Starts listening. Throws Error.
  Proxy(net::Loop& loop, config::Config config, report::Exchange& exchange);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy() override;

  // Applies all of the source's settings or none, and logs which. `done` gets the reason for a
  // refusal, or an empty text. That may take a moment, during which this must not be called again.
  void reload(config::Source& source, const std::function<void(const std::string&)>& done);
  // Goes on serving for drain_ms, while /readyz says 503. It then answers the requests that have
  // arrived, and stops the loop. Each further call cuts one of those two steps short.
  void stop();
  Duration longest_stop() const;

 private:
  void listen(const net::Address& address, bool with_tls, Commands& commands);
  void tick();
  std::string apply_reload(const config::Source::Reloaded& reloaded);
  std::string refuse_reload(std::string_view reason);
  void reconfigure(config::Config next);
  void take_up_settings();
  void shut_down();
  void end_drain();
  void describe(report::Snapshot& snapshot);
  void describe_commands(std::vector<report::CommandStatus>& commands);
  report::Requester identify(uint64_t client_id) const;
  void edit_info(std::string& text, bool with_section);

  void on_changed(std::optional<std::string_view> key) override;
  void on_disconnected() override;
  void on_address_moved() override { topology_->replace_moved_soon(); }
  void on_group_left(size_t group) override { data_.cache().on_keys_moved(group); }
  void on_login_ended(const std::shared_ptr<const resp::Login>& login) override {
    logins_.on_ended(login);
  }
  bool has_clients_of(const std::shared_ptr<const resp::Login>& login) const override;
  void on_reads_passed_writes(uint64_t count) override { counters_.spare_reads += count; }
  void on_recovered() override { data_.cache().forget_failures(); }
  void on_overflow(report::Overflow which) override { ++counters_.overflows[which]; }
  void on_servers_changed(routing::Topology::Change change) override;
  void on_keys_moved(size_t group) override;

  net::Loop& loop_;
  config::Config config_;  // The parts refer to it, so a reload changes it in place.
  std::shared_ptr<const config::Config> config_for_stats_;
  uint64_t placement_ = 0;  // The fingerprint of config_.
  std::string reload_error_;
  report::ProxyCounters counters_;
  command::Catalog catalog_;
  std::unique_ptr<routing::Topology> topology_;
  Backends backends_;
  net::Alarm data_alarm_;
  DataPath data_;
  std::optional<fleet::Member> fleet_;
  BackendFacts facts_;
  Transactions transactions_;
  Clients clients_;
  BalancerDoor balancer_door_;
  routing::Inquiries inquiries_{loop_, *topology_};
  Logins logins_;
  Rights rights_;
  Dispatcher dispatcher_;
  SentinelPort sentinel_port_{config_, catalog_};
  MasterPort master_port_{dispatcher_, sentinel_port_};
  ReplicaPort replica_port_{config_, catalog_, *topology_, dispatcher_};
  Upkeep upkeep_;
  Prewarmer prewarmer_;
  std::list<net::Listener> listeners_;        // Gone once we are shutting down.
  std::optional<routing::KeyCensus> census_;  // The key census of the last reload that needed one.
  net::Event ticker_;
  net::Event tell_of_moves_;  // Fires once for all the keys that move in one turn.
  net::Event drain_deadline_;
  net::Event shut_down_later_{loop_, [this] { shut_down(); }};
  bool is_stopping_ = false;
  Time give_up_at_;
};

}  // namespace heatsink::proxy
