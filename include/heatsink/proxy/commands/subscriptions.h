#pragma once

#include <array>
#include <deque>
#include <list>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/backend/completion.h"
#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/listener.h"
#include "heatsink/backend/server/loan.h"
#include "heatsink/backend/server/server.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/command/call.h"
#include "heatsink/net/loop.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/resp/reply.h"
#include "heatsink/routing/topology/shard.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// One subscriber. It subscribes to everything on every shard, so a message can be published on any:
// from a transaction, from a script, or by the keyspace itself. Where the shards relay messages to
// each other, messages are taken from one shard, and a shard channel is on its own shard only.
//
// It is never left silent. A shard that is down is tried again until it answers, and losing one
// that was listening closes the client, as losing Redis would.
class Subscriptions final : public Feature {
 public:
  enum Kind : uint8_t { kChannel, kPattern, kShardChannel };

  Subscriptions(Client& client, routing::Topology& topology);
  ~Subscriptions() override;

  size_t count(Kind kind) const { return names_[kind].size(); }
  bool empty() const { return count(kChannel) + count(kPattern) + count(kShardChannel) == 0; }

  // Subscribes or unsubscribes. The client must have nothing else in flight.
  void change(const command::Call& call);
  // `done` is answered when no shard counts this subscriber any more. The caller destroys this
  // object at once.
  void leave(backend::Completion done);

 private:
  class Link final : public backend::Listener {
   public:
    Link(Subscriptions& owner, backend::Server& server);
    // `done` gets the last confirmation, or an error.
    void send(std::string_view verb, std::span<const std::string> names, backend::Completion done);

    backend::Loan loan;
    bool in_step = false;  // It has been sent all the subscriptions.
    bool took_last_change = false;

   private:
    bool intercept(std::string_view message) override;
    void on_lost(const backend::Failure& failure, bool had_requests) override;

    Subscriptions& owner_;
    std::deque<size_t> confirmations_due_;  // For each request that is out.
    bool listening_ = false;
    bool has_shard_channels_ = false;
  };
  struct Change {
    Kind kind;
    bool adding;
    std::vector<std::string> names;
  };

  bool is_over() const override { return empty() && !change_; }
  void on_servers_changed(routing::Topology::Change /*change*/) override { repair(); }
  void on_login() override {
    for (Link& link : links_) link.loan->change_lane(lane_of_links());
  }
  resp::Lane lane_of_links() const {
    return client_.lane().with_db(0).with_protocol(resp::Protocol::kResp3);
  }

  Link& link_to(const routing::Shard& shard);
  // Sends the subscriptions to shards that are new, or weren't listening.
  void repair();
  SharedBytes finish_change(const resp::Reply& reply);
  // False for a relayed copy of a message, and for a notification about heatsink's own key.
  bool is_for_client(const Link& link, std::string_view kind, std::string_view rest) const;
  void confirm(const Change& change);
  void deliver(std::string_view message, Client::Order order);
  void close_client();

  Client& client_;
  routing::Topology& topology_;
  std::array<std::set<std::string>, 3> names_;
  std::optional<Change> change_;  // While the shards have yet to confirm it.
  std::list<Link> links_;
  const Link* home_ = nullptr;  // The link that relayed messages are taken from.
  net::Event retry_;
};

// SUBSCRIBE, UNSUBSCRIBE and their kin.
void change_subscriptions(routing::Topology& topology, Client& client, const command::Call& call);

// In RESP2 a subscriber's connection carries messages, and little else.
inline bool is_resp2_subscriber(const Client& client) {
  return !client.lane().is_resp3() && client.features().find<Subscriptions>() != nullptr;
}

}  // namespace heatsink::proxy
