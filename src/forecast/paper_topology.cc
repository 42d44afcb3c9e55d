#include "heatsink/forecast/paper_topology.h"

#include "heatsink/routing/cluster/slot.h"
#include "heatsink/routing/topology/fixed_topology.h"

namespace heatsink::forecast {
namespace {

using routing::Place;

// Which node has a slot makes no difference to what is refused.
class Slots final : public routing::Topology {
 public:
  Slots(net::Loop& loop, const config::Config& config, Observer& observer)
      : Topology(loop, config, {.redirects = true}, observer) {
    adopt_servers();
  }

 private:
  void reconfigure(const config::Config& /*config*/) override {}
  Place place_of_channel(std::string_view channel) const override {
    return routing::slot_of(channel);
  }
  std::optional<Place> place_of_prefix(std::string_view prefix, int /*db*/) const override {
    return tag_of(prefix) == prefix ? std::nullopt : std::optional<Place>(routing::slot_of(prefix));
  }
  std::vector<backend::Target> targets() const override {
    return {{config_, "cluster", net::Address()}};
  }
  std::vector<net::Address> replicas_of(const routing::Shard& /*shard*/) const override {
    return {};
  }
  Place find_place(std::string_view key, int /*db*/) const override {
    return routing::slot_of(key);
  }
};

}  // namespace

PaperTopology::PaperTopology(const config::Config& config) {
  Observer& deaf = *this;
  if (config.mode == config::Mode::kCluster) {
    topology_ = std::make_unique<Slots>(loop_, config, deaf);
  } else {
    topology_ = std::make_unique<routing::FixedTopology>(loop_, config, deaf);
  }
}

}  // namespace heatsink::forecast
