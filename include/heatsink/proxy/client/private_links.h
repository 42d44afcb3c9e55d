#pragma once

#include <span>
#include <string_view>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/listener.h"
#include "heatsink/backend/server/loan.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/time.h"
#include "heatsink/resp/lane.h"
#include "heatsink/routing/topology/shard.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

class Client;

// The connections that one client borrows while it watches, blocks, tracks or administers: one to
// each shard that it uses meanwhile. What happens on them is passed on to the client's features.
class PrivateLinks final : public routing::Links, private backend::Listener {
 public:
  explicit PrivateLinks(Client& client) : client_(client) {}

  backend::Connection& connection(const routing::Shard& shard) override;
  void before_request(backend::Connection& connection) override;
  bool may_follow_redirect() override;
  // A connection that is logged in as heatsink, for requests that the client's user may lack the
  // right to.
  backend::Connection& connection_as_heatsink(const routing::Shard& shard);

  // Nothing may be in flight when either of these two is called.
  void change_lane(const resp::Lane& lane);
  void give_back();

  // Both end the connections. hang_up() is for a client that has gone; the other loses no reply.
  void hang_up();
  void wind_down(Duration longest_stall = {});
  // Keeps these connections from being lent to another client.
  void spoil();
  std::span<backend::Loan> loans() { return loans_; }
  // Whether every connection is to a server that is still in use.
  bool are_current(const routing::Topology& topology) const;

 private:
  backend::Connection& connection_on(const routing::Shard& shard, const resp::Lane& lane);
  bool intercept(std::string_view message) override;
  void on_lost(const backend::Failure& failure, bool had_requests) override;
  Time last_active() const override;
  bool expects_blocking() const override;

  Client& client_;
  PoolVector<backend::Loan> loans_;
};

}  // namespace heatsink::proxy
