#pragma once

#include <optional>
#include <vector>

#include "heatsink/command/call.h"
#include "heatsink/hot/access.h"
#include "heatsink/report/slow_requests.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::proxy {

// Late replies that came together. Redis answers all that waited for a slow command together with
// it, so most of them are innocent. This works out which was the cause.
class Stall {
 public:
  struct Suspect {
    Duration cost() const { return entry.redis_time.value_or(is_costly ? expected : Duration()); }

    std::optional<routing::ShardId> shard;
    hot::Ticket ticket;
    Duration expected;
    bool is_costly;  // It is known to be costly on this very key.
    // Its wait until the stall's first reply, less the network's time and that of earlier stalls.
    Duration own;
    report::SlowRequest entry;
    std::vector<uint64_t> marks = {};  // Hashes by which Redis's slow log may name it.
    bool is_logged = false;
  };

  bool empty() const { return suspects_.empty(); }
  // Returns the stored suspect for the caller to fill in, or null if too many others are likelier.
  Suspect* add(Suspect suspect);
  static std::vector<uint64_t> marks_of(std::span<const command::Call> calls);
  std::span<const Suspect> suspects() const { return suspects_; }

  void on_timed(hot::Ticket ticket, Duration taken);
  // Takes a shard's reply to SLOWLOG GET.
  void read_slow_log(std::string_view reply, const std::string& backend, int64_t unix_ms);

  // The requests that caused the stall. None if it was only a queue, or the work of a client that
  // goes around heatsink.
  std::vector<report::SlowRequest> causes() const;

 private:
  Duration longest() const;

  std::vector<Suspect> suspects_;  // The likeliest first.
  uint32_t size_ = 0;              // Counts the suspects that there was no room for too.
  Duration expected_{};            // The forecast time of all of them.
  Duration logged_{};  // The time that Redis logged for commands that are not among the suspects.
};

}  // namespace heatsink::proxy
