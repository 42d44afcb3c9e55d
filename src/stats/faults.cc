// The alerts about servers and settings. alerts.cc has those about traffic.
#include <algorithm>
#include <cmath>

#include "heatsink/base/text.h"
#include "heatsink/stats/board.h"

namespace heatsink::stats {
namespace {

constexpr std::chrono::minutes kDepartureMattersFor{5};

std::string time_text(double seconds) {
  if (seconds < 120) return whole_text(seconds) + " s";
  return seconds < 7200 ? whole_text(seconds / 60) + " min" : whole_text(seconds / 3600) + " h";
}

std::string who_fills(const Board& board, const std::string& backend) {
  const report::PartyRow* sender = board.filler_of(backend, false);
  const report::PartyRow* prefix = board.filler_of(backend, true);
  if (sender == nullptr) return "no one client of this instance accounts for that";
  const bool has_prefix = prefix != nullptr && !prefix->party->prefix.empty();
  return concat({sender->party->sender_name(), " writes the most",
                 has_prefix ? ", and most goes to the prefix " + prefix->party->prefix : ""});
}

}  // namespace

void Alerts::find_backend_faults(const Board& board, Conditions& found) {
  for (const report::BackendStatus& backend : board.snapshot().backends) {
    if (backend.state == report::BackendState::kDown) {
      found[{Alert::kBackendDown, backend.name}] = {
          concat({backend.name, " is down: ", backend.last_error}), Seconds(1)};
    } else if (backend.lacks_tracking) {
      found[{Alert::kBackendNotTracking, backend.name}] = {
          concat({backend.name,
                  " is not reporting outside writes, so its hot reads are shared and not cached",
                  backend.tracking_error.empty() ? "" : ": ", backend.tracking_error}),
          Seconds(2)};
    } else if (!backend.lease_error.empty() && board.snapshot().config->caches_coherently()) {
      found[{Alert::kBackendWithoutLeases, backend.name}] = {
          concat(
              {"hot reads of ", backend.name, " are shared and not cached: ", backend.lease_error}),
          Seconds(1)};
    }
    if (!backend.write_error.empty() && backend.state != report::BackendState::kDown) {
      found[{Alert::kBackendRefusesWrites, backend.name}] = {
          concat({backend.name, " refuses writes: ", backend.write_error})};
    }
    for (const report::ReplicaStatus& replica : backend.replicas) {
      if (replica.state == report::ReplicaStatus::State::kUp) continue;
      found[{Alert::kReplicaDown, replica.address}] = {
          concat({"the replica ", replica.address, " of ", backend.name, " is ",
                  replica.state_name(), ", so it takes no reads"}),
          Seconds(2)};
    }
  }
}

void Alerts::find_full_shards(const Board& board, Conditions& found) {
  for (const report::BackendStatus& backend : board.snapshot().backends) {
    const std::optional<MemoryTrend::Forecast> forecast = board.memory_forecast(backend.name);
    if (!forecast || backend.state == report::BackendState::kDown ||
        backend.write_error.starts_with("OOM"))
      continue;
    found[{Alert::kBackendMemory, backend.name}] = {
        concat({backend.name, " will be full, and refuse writes, in about ",
                time_text(forecast->seconds_left), ": it grows by ",
                whole_text(forecast->bytes_per_second / 1000), " kB a second; ",
                who_fills(board, backend.name)}),
        {},
        1 + 1 / (1 + forecast->seconds_left)};
  }
}

void Alerts::find_own_faults(const Board& board, Conditions& found) {
  const report::Snapshot& now = board.snapshot();
  if (!now.reload_error.empty()) {
    found[{Alert::kReloadRefused, "the conf file"}] = {
        "the last reload was refused, so the old settings are in force: " + now.reload_error};
  }
  for (const report::FleetMember& member : board.departures().all()) {
    // Without the fleet's Redis, a member that is silent may well be running.
    if (now.fleet->connected && now.taken - member.last_heard < kDepartureMattersFor)
      found[{Alert::kMemberLeft, member.name}] = {member.name + " has left the fleet", Seconds(2)};
  }
  if (now.fleet && !now.fleet->connected) {
    found[{Alert::kFleetDown, now.config->fleet_redis.text}] = {
        "counts are not being pooled: " + now.fleet->last_error, Seconds(2)};
  }
}

// A reload reaches the members at different moments, so a short disagreement is no fault.
void Alerts::find_other_placements(const Board& board, Conditions& found) {
  const auto& fleet = board.snapshot().fleet;
  if (!fleet) return;
  const auto self = std::ranges::find_if(fleet->members, &report::FleetMember::is_self);
  if (self == fleet->members.end()) return;
  const auto differs = [&](const report::FleetMember& member) {
    return member.placement && member.placement != self->placement;
  };
  const auto first = std::ranges::find_if(fleet->members, differs);
  if (first == fleet->members.end()) return;
  const auto others = std::ranges::count_if(first + 1, fleet->members.end(), differs);
  found[{Alert::kPlacementDiffers, board.snapshot().config->fleet_name}] = {
      concat({first->name, others > 0 ? " and " + std::to_string(others) + " more look" : " looks",
              " for keys on other shards than this instance does; compare their conf files"}),
      Seconds(2)};
}

}  // namespace heatsink::stats
