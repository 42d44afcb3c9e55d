#pragma once

#include <array>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "heatsink/base/time.h"

namespace heatsink::stats {

class Board;

struct Alert {
  enum Kind : uint8_t {
    kHotCommand,
    kTrafficSurge,
    kBackendDown,
    kBackendNotTracking,
    kFleetDown,
    kPlacementDiffers,
    kHotKey,
    kHotKind,
    kErrors,
    kThrottled,
    kBackendWithoutLeases,
    kBackendRefusesWrites,
    kBackendMemory,
    kReplicaDown,
    kReloadRefused,
    kMemberLeft
  };
  static constexpr std::array kKindNames{"hot_command",
                                         "traffic_surge",
                                         "backend_down",
                                         "backend_not_tracking",
                                         "fleet_down",
                                         "placement_differs",
                                         "hot_key",
                                         "hot_kind",
                                         "errors",
                                         "throttled",
                                         "backend_without_leases",
                                         "backend_refuses_writes",
                                         "backend_memory",
                                         "replica_down",
                                         "reload_refused",
                                         "member_left"};

  // Whether clients are getting errors or wrong replies, or would if they asked.
  bool is_critical() const {
    return kind == kBackendDown || kind == kBackendRefusesWrites || kind == kErrors ||
           kind == kPlacementDiffers;
  }

  Kind kind = kHotCommand;
  std::string subject;
  std::string message;  // As things stand or, once it is resolved, as they were at their worst.
  int64_t raised_ms = 0;
  int64_t resolved_ms = 0;
  double excess = 0;  // The measured value as a multiple of the alert's threshold.
  double worst_excess = 0;
  std::string worst_message = {};
};

// Raises an alert once when its condition starts, and resolves it once when that ends. Each
// condition must last a while, or ends well below where it starts, so that none flickers.
class Alerts {
 public:
  using Id = std::pair<Alert::Kind, std::string>;

  void update(const Board& board);

  const std::map<Id, Alert>& active() const { return active_; }
  // The active alerts, with an outage first and a command that the cache absorbs last.
  std::vector<const Alert*> worst_first() const;
  // How many conditions would be alerts, if fewer of their kind were active.
  size_t left_out() const { return left_out_; }
  // The latest few, oldest first.
  const std::deque<Alert>& resolved() const { return resolved_; }

 private:
  struct Condition {
    std::string message;
    Duration must_last{};
    double excess = 1;
  };
  using Conditions = std::map<Id, Condition>;

  void find_hot_commands(const Board& board, Conditions& found);
  void find_hot_loads(const Board& board, Conditions& found);
  void find_surge(const Board& board, Conditions& found) const;
  void find_refusals(const Board& board, Conditions& found) const;
  // Whether there is room for one more alert, beside the `count` of its kind.
  bool has_room(size_t& count);
  // In faults.cc.
  static void find_backend_faults(const Board& board, Conditions& found);
  static void find_full_shards(const Board& board, Conditions& found);
  static void find_own_faults(const Board& board, Conditions& found);
  static void find_other_placements(const Board& board, Conditions& found);

  std::map<Id, Time> since_;
  std::map<Id, Alert> active_;
  std::deque<Alert> resolved_;
  size_t left_out_ = 0;
};

}  // namespace heatsink::stats
