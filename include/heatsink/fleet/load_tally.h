#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "heatsink/base/time.h"
#include "heatsink/fleet/message.h"
#include "heatsink/report/load.h"
#include "heatsink/report/load_row.h"

namespace heatsink::fleet {

// The sum of the members' latest reports on keys and kinds, our own among them.
class LoadTally {
 public:
  explicit LoadTally(uint64_t own_id) : own_id_(own_id) {}

  // Returns false if there was no room for the report.
  bool add(LoadReport report, Time now);
  // Forgets the members that have fallen silent, and sums the rest afresh.
  void sum_up(Time now);

  report::Load elsewhere(uint64_t id) const;
  // The keys and kinds that at least one member finds hot.
  std::vector<report::LoadRow> hot_rows() const;

 private:
  static constexpr size_t kMaxMembers = 1024;

  struct Heard {
    std::vector<report::LoadRow> rows;
    Time at;
  };
  struct Sum {
    report::LoadRow row;
    report::Load elsewhere;
  };

  uint64_t own_id_;
  std::map<uint64_t, Heard> members_;
  std::unordered_map<uint64_t, Sum> sums_;
};

}  // namespace heatsink::fleet
