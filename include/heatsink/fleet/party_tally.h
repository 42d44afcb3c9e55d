#pragma once

#include <map>

#include "heatsink/base/time.h"
#include "heatsink/fleet/message.h"

namespace heatsink::fleet {

// The sum of the members' latest reports on senders and prefixes, our own among them.
class PartyTally {
 public:
  // Returns false if there was no room for the report.
  bool add(PartyReport report, Time now);
  // Forgets the members that have fallen silent, and sums the rest afresh.
  void sum_up(Time now);
  const report::PartyRows& rows() const { return sums_; }

 private:
  struct Heard {
    report::PartyRows rows;
    Time at;
  };

  std::map<uint64_t, Heard> members_;
  report::PartyRows sums_;
};

}  // namespace heatsink::fleet
