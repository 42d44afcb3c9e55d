#pragma once

#include "heatsink/proxy/request/requests.h"
#include "heatsink/proxy/schedule/window.h"

namespace heatsink::proxy {

// The runs that requests may still join, at most one for each server. It puts a TIME on either side
// of those that are timed.
class OpenRuns {
 public:
  explicit OpenRuns(Requests& requests) : requests_(requests) {}

  Run* find(routing::ShardId server) const {
    Run* run = by_server_[slot_of(server)];
    return run != nullptr && run->shard() == server ? run : nullptr;
  }
  void add(Run& run);
  // Call it before the run's first request is sent, on this lane or on these links.
  void time(Run& run, const resp::Lane& lane, routing::Links* links);
  void close(Run& run);
  void close_all() {
    while (!all_.empty()) close(*all_.back());
  }

 private:
  static constexpr size_t kSlots = 256;
  static size_t slot_of(routing::ShardId server) { return static_cast<size_t>(server) % kSlots; }

  struct Timed {
    Run* run;
    resp::Lane lane;
    std::optional<std::weak_ptr<routing::Links>> links;
  };

  void ask_time(Run& run, const resp::Lane& lane, routing::Links* links);

  Requests& requests_;
  std::array<Run*, kSlots> by_server_{};
  std::vector<Run*> all_;
  std::vector<Timed> timed_;
};

}  // namespace heatsink::proxy
