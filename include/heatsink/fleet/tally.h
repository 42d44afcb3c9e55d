#pragma once

#include <map>
#include <unordered_map>

#include "heatsink/fleet/message.h"
#include "heatsink/report/fleet_status.h"

namespace heatsink::fleet {

// The sum of the members' latest reports, our own among them. There are no sockets here.
class Tally {
 public:
  static constexpr size_t kMaxMembers = 1024;
  static constexpr size_t kMaxRows = 1024;

  explicit Tally(uint64_t own_id) : own_id_(own_id) {}

  // Returns false if there was no room for part of the report.
  bool add(Message report, Time now);
  // Records a member's placement. It is ignored unless the member has sent a report, and is
  // forgotten with the member.
  void set_placement(const PlacementReport& report);
  // Forgets the members that have fallen silent, and the commands that have cooled.
  void expire(Time now);

  size_t member_count() const { return members_.size(); }
  uint64_t requests_elsewhere(uint64_t command) const;
  // Whether the next report must spell this command out, because no member has done so lately.
  bool needs_label(uint64_t command, Time now) const;
  void describe(report::FleetStatus& status) const;

 private:
  struct Member {
    report::FleetMember shown;
    std::vector<Message::Count> counts;
  };
  struct Sum {
    uint64_t requests = 0;
    uint64_t own = 0;
    uint32_t members = 0;
  };
  struct Labelled {
    std::shared_ptr<const report::Label> label;
    Time heard;
  };

  void replace_counts(Member& member, std::vector<Message::Count> counts);

  uint64_t own_id_;
  std::map<uint64_t, Member> members_;
  std::unordered_map<uint64_t, Sum> sums_;
  std::map<uint64_t, Labelled> labels_;
};

}  // namespace heatsink::fleet
