#pragma once

#include <deque>
#include <string>

#include "heatsink/base/time.h"

namespace heatsink::routing {

// What INFO says of a server's part in replication.
struct ReplicationState {
  static ReplicationState parse(std::string_view info);

  // Redis's replication id. A primary shares it with those who hold a copy of its data.
  std::string history;
  std::string earlier_history;  // The replication id that it had before it was promoted.
  bool is_linked_replica = false;
  int64_t offset = 0;  // How much of that history it has applied.
};

// How far a primary had written, and when. A replica's offset is held against this, because its
// link can stall for a minute before Redis calls it down.
class ReplicationLog {
 public:
  // The primary gave this answer to a question that was sent at `asked`. Offsets that it had passed
  // more than `max_lag` before then are forgotten.
  void note(const ReplicationState& primary, Time asked, Duration max_lag);

  // Empty until the primary has answered.
  const std::string& history() const { return history_; }
  Time last_answered() const { return points_.empty() ? Time() : points_.back().asked; }
  // A time before which the primary wrote nothing that a replica at this offset lacks.
  Time complete_until(int64_t offset) const;

 private:
  struct Point {
    Time asked;
    int64_t offset;
  };

  std::string history_;
  std::deque<Point> points_;  // Oldest first.
};

}  // namespace heatsink::routing
