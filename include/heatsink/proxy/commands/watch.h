#pragma once

#include <string_view>

#include "heatsink/command/call.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// WATCH, from the first one until the transaction ends. It lives on a private connection to the one
// place that has all the watched keys.
class Watch final : public Feature {
 public:
  Watch(const routing::Topology& topology, routing::Place place)
      : Feature(kKeepsPrivateLinks),
        topology_(topology),
        place_(place),
        moves_(topology.moves_of(place)) {}

  routing::Place place() const { return place_; }
  // Whether a change may have gone unseen. A watch holds only on the connection where it began.
  bool is_lost() const { return lost_ || topology_.moves_of(place_) != moves_; }

  bool refused = false;  // The client named keys in another place too.

 private:
  void on_link_lost(bool /*had_requests*/) override { lost_ = true; }
  void on_redirect() override { lost_ = true; }
  void on_servers_changed(routing::Topology::Change change) override {
    lost_ |= change != routing::Topology::Change::kNewConnections;
  }

  const routing::Topology& topology_;
  routing::Place place_;
  uint64_t moves_;
  bool lost_ = false;
};

void watch(routing::Topology& topology, Client& client, const command::Call& call);
void unwatch(const routing::Topology& topology, Client& client, const command::Call& call);
// Ends the client's watch, if it has one, and then answers `done`.
void drop_watch(const routing::Topology& topology, Client& client, backend::Completion done);
// Gives `reply` once the client's watch, if it has one, is over.
void end_watch(const routing::Topology& topology, Client& client, std::string_view reply);

}  // namespace heatsink::proxy
