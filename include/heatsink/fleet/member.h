#pragma once

#include <functional>

#include "heatsink/backend/server/server.h"
#include "heatsink/fleet/load_tally.h"
#include "heatsink/fleet/party_tally.h"
#include "heatsink/fleet/tally.h"
#include "heatsink/hot/cost/load_table.h"
#include "heatsink/hot/hot_cache.h"

// Instances pool their counts through one pub/sub channel, so that a command that is hot in sum is
// hot on each. What arrives can only make a client's own command count as hot, or drop a reply:
// none of it is ever sent to a backend.
namespace heatsink::fleet {

// This instance's part in a fleet.
class Member final : private backend::Listener {
 public:
  Member(net::Loop& loop, const config::Config& config, hot::HotCache& cache, hot::LoadTable& loads,
         std::function<report::PartyRows()> own_parties, report::ProxyCounters& counters);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() = default;

  // Returns false, and changes nothing, if these settings are for another fleet.
  bool configure(const config::Config& config);
  // Has the other members drop the key's replies.
  void evict(std::string_view key);
  std::shared_ptr<const report::FleetStatus> status() const;

 private:
  void tick();
  Message own_report();
  void pool_loads();
  void pool_parties();
  void publish(std::string_view message, std::string_view on_failure = {});
  // Returns whether a message could be decoded.
  bool hear(auto decoded) {
    if (decoded && decoded->member != id_) take_in(*decoded);
    return decoded.has_value();
  }
  void take_in(Message message);
  void take_in(LoadReport report);
  void take_in(PartyReport report);
  void take_in(PlacementReport report) { tally_.set_placement(report); }
  bool intercept(std::string_view message) override;
  void on_lost(const backend::Failure& /*failure*/, bool /*had_requests*/) override {
    subscribed_ = false;
  }
  backend::Connection& connection() { return server_.control(resp::Protocol::kResp3); }

  hot::HotCache& cache_;
  hot::LoadTable& loads_;
  std::function<report::PartyRows()> own_parties_;
  report::ProxyCounters& counters_;
  uint64_t id_;
  std::string name_;
  std::string channel_;
  uint64_t placement_;
  Tally tally_;
  LoadTally load_tally_{id_};
  PartyTally party_tally_;
  report::FleetStatus status_;  // Without the figures that the tally keeps.
  bool subscribed_ = false;
  bool had_counts_ = false;
  uint64_t ticks_ = 0;
  std::array<uint64_t, 4> request_totals_{};  // At each tick of the last second.
  net::Event timer_;
  // Declared last: its destructor fails the requests in flight, whose callbacks use the other
  // members.
  backend::Server server_;
};

}  // namespace heatsink::fleet
