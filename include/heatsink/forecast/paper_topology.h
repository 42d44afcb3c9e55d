#pragma once

#include <memory>

#include "heatsink/routing/topology/topology.h"

namespace heatsink::forecast {

// Places keys as the conf file would. It asks no server, as long as its loop is never run.
class PaperTopology final : private routing::Topology::Observer {
 public:
  explicit PaperTopology(const config::Config& config);
  const routing::Topology& get() const { return *topology_; }

 private:
  void on_servers_changed(routing::Topology::Change /*change*/) override {}
  void on_keys_moved(size_t /*group*/) override {}

  net::Loop loop_;
  std::unique_ptr<routing::Topology> topology_;
};

}  // namespace heatsink::forecast
