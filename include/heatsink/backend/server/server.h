#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/observer.h"
#include "heatsink/backend/connection/peer.h"
#include "heatsink/backend/connection/target.h"
#include "heatsink/backend/server/change_feed.h"
#include "heatsink/backend/server/health_check.h"
#include "heatsink/backend/server/login_queue.h"
#include "heatsink/backend/server/unblocker.h"
#include "heatsink/backend/server/vitals.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/time.h"
#include "heatsink/net/loop.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/request.h"

namespace heatsink::backend {

// One redis-server and the connections to it: those that all clients share, opened on demand, and
// those that are lent to one.
class Server final : public Peer {
 public:
  Server(net::Loop& loop, Target target, Observer& observer);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() override;

  Connection& connection(const resp::Lane& lane) {
    Connection* known = find_shared(lane);
    return known != nullptr ? *known : add_shared(lane);
  }
  // A connection for heatsink's own questions. No caller may count on which database it has
  // selected.
  Connection& control(resp::Protocol protocol = resp::Protocol::kResp2) {
    return controls_[static_cast<size_t>(protocol)];
  }
  // Like control(), for questions that are not worth a new connection. This one may be closed.
  Connection& aside() { return health_.connection(); }
  LoginQueue& logins() { return logins_; }
  std::shared_ptr<const resp::Login> stand_in_for(
      const std::shared_ptr<const resp::Login>& login) override;
  ChangeFeed& changes() { return changes_; }
  Vitals::Eviction evicts_by() const { return vitals_.eviction(); }
  bool has_shared_connection() const { return std::ranges::any_of(shared_, &Connection::is_open); }
  // Since when the server has owed a reply on this lane and sent nothing, or Time::max().
  Time silent_since(const resp::Lane& lane) const {
    const Connection* known = find_shared(lane);
    return known != nullptr ? known->silent_since() : Time::max();
  }
  bool is_down_or_silent();
  Duration network_time() const { return health_.network_time(); }
  // The network may have become slower, so round_trip() starts again from the health check's.
  void renew_round_trip() {
    if (network_time() > Duration::zero()) round_trip_ = network_time();
  }

  // The target must be like the old one. A new password or certificate is for connections to come.
  void update(Target target);
  // Upkeep, such as letting go of closed connections. Not to be called from a reply.
  void sweep(bool anything_is_cached, Time last_client_input);
  // Ends what a private connection is doing, for a client that is still there to get the reply.
  void wind_down(Connection& lent, Duration longest_stall = {});
  // The server takes no new requests, so this ends its private connections.
  void retire();
  // Sends nothing more to the server, and fails all that is in flight.
  void cut_off(const std::string& reason);

  bool is_idle();
  void read_status(report::BackendStatus& status);

 private:
  friend class Loan;
  struct Spare {
    std::unique_ptr<Connection> connection;
    Time since;
  };

  Connection& lend(const resp::Lane& of_client);
  void take_back(Connection& connection, bool may_be_reused);
  void end(std::unique_ptr<Connection> connection);
  Connection* find_shared(const resp::Lane& lane) const {
    return lane.number() < by_lane_.size() ? by_lane_[lane.number()] : nullptr;
  }
  // When a user's connections, on any track of this lane, were last used. Empty if there are none.
  std::optional<Time> idle_since(const resp::Lane& lane) const;
  Connection& add_shared(const resp::Lane& lane);
  Connection& make_shared(const resp::Lane& lane);
  void open_all_tracks(const resp::Lane& lane);
  void count_reads_past_writes();
  bool make_room_for_user();
  void end_shared(std::unique_ptr<Connection>& connection);
  template <typename Visit>
  void for_each_connection(Visit visit);

  void probe_address();
  void on_working() override;
  // Whether a shared connection is open that heatsink won't close for being idle.
  bool has_lasting_connection() const;
  void on_error(std::string_view error) override { vitals_.on_error(error); }
  void on_replica_error(Connection& connection) override;
  void on_address_moved() override;
  bool is_logged_in(const std::shared_ptr<const resp::Login>& login);
  void on_login_cut(const std::shared_ptr<const resp::Login>& login) override {
    cut_logins_.insert(login);
  }
  void on_login_refused(const std::shared_ptr<const resp::Login>& login, Role role) override;

  Time next_probe_;
  // Lanes of heatsink's own user whose other tracks are yet to be opened.
  std::vector<resp::Lane> new_lanes_;
  Time last_sweep_;
  uint64_t reads_at_last_sweep_ = 0;
  // The logins that have had a connection closed by the server.
  std::set<std::weak_ptr<const resp::Login>, std::owner_less<>> cut_logins_;
  std::vector<std::unique_ptr<Connection>> shared_;
  std::vector<Connection*> by_lane_;  // The shared connections, indexed by their lanes' numbers.
  std::unordered_map<const Connection*, std::unique_ptr<Connection>, std::hash<const Connection*>,
                     std::equal_to<>,
                     PoolAllocator<std::pair<const Connection* const, std::unique_ptr<Connection>>>>
      lent_;
  std::vector<Spare> spare_;  // Longest unused first.
  std::vector<std::unique_ptr<Connection>> ending_;
  std::array<Connection, 2> controls_;
  ChangeFeed changes_;
  Connection probe_;
  LoginQueue logins_;
  HealthCheck health_;
  Vitals vitals_{health_.connection()};
  Unblocker unblocker_{control()};
};

using Servers = std::vector<std::unique_ptr<Server>>;

// Makes `servers` one for each target, keeping those that are alike. Returns the others.
Servers keep_or_replace(Servers& servers, const std::vector<Target>& targets, net::Loop& loop,
                        Observer& observer);

}  // namespace heatsink::backend
