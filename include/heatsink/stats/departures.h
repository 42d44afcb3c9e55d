#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "heatsink/base/time.h"
#include "heatsink/report/fleet_status.h"

namespace heatsink::stats {

// The members of a fleet that were heard lately and no longer are. They are told apart by name,
// since a member that restarts has nothing else in common with its former self.
class Departures {
 public:
  static constexpr size_t kCapacity = 64;
  static constexpr std::chrono::hours kKeptFor{1};

  // `fleet` is null outside one.
  void update(const report::FleetStatus* fleet, Time now) {
    if (fleet == nullptr) {
      *this = {};
      return;
    }
    std::vector<report::FleetMember> present = fleet->members;
    std::ranges::sort(present, {}, &report::FleetMember::name);
    const auto is_present = [&](const report::FleetMember& member) {
      return std::ranges::binary_search(present, member.name, {}, &report::FleetMember::name);
    };
    for (const report::FleetMember& member : present_) {
      if (!is_present(member)) departed_.push_back(member);
    }
    std::erase_if(departed_, [&](const report::FleetMember& member) {
      return is_present(member) || now - member.last_heard > kKeptFor;
    });
    if (departed_.size() > kCapacity)
      departed_.erase(departed_.begin(), departed_.end() - kCapacity);
    present_ = std::move(present);
  }

  // The latest last.
  const std::vector<report::FleetMember>& all() const { return departed_; }

 private:
  std::vector<report::FleetMember> present_;
  std::vector<report::FleetMember> departed_;
};

}  // namespace heatsink::stats
