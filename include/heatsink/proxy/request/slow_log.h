#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/hot/access.h"
#include "heatsink/proxy/request/backends.h"
#include "heatsink/report/slow_requests.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/request_scanner.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::proxy {

class Request;

struct Departure {
  Time time;
  std::optional<routing::ShardId> shard;  // Empty if it may go to several.
  bool may_be_slow;
};

// Keeps the latest slow requests and the largest replies, for /slowlog.
//
// The usual request costs it nothing: a small request for a quick command can only have waited for
// another, so it isn't followed. Redis answers all that waited for a slow command together with it.
// So late replies that come together are one *stall*, and only its likeliest causes are listed.
class SlowLog {
 public:
  static constexpr size_t kMostSlow = 128;
  static constexpr size_t kMostLarge = 32;
  using Identify = std::function<report::Requester(uint64_t client_id)>;

  SlowLog(const Backends& backends, TurnClock& clock, const report::ProxyCounters& counters)
      : backends_(backends), clock_(clock), counters_(counters) {}
  // While there is none, clients are known only by their ids.
  void identify_with(Identify identify) { identify_ = std::move(identify); }

  static bool may_be_slow(const command::Call& call) {
    return !call.spec().has(command::kQuick) || call.request().bytes.size() >= kLongRequestBytes;
  }
  static bool is_large(const resp::Reply& reply) {
    return reply.bytes.size() >= report::SlowRequests::kLargeFrom;
  }
  // For a request that is being sent. It isn't followed if nothing can be learned from it.
  void follow(Request& request);
  // For a request that is followed, or whose reply is large.
  void on_reply(const Request& request, const resp::Reply& reply);
  // A request that was followed took Redis this long. Its reply came just now.
  void on_timed(hot::Ticket ticket, Duration taken);

  // Call it once a slice.
  void tick();
  std::shared_ptr<const report::SlowRequests> entries();

 private:
  static constexpr size_t kLongRequestBytes = size_t{16} << 10;

  struct Suspect {
    size_t counter;  // Of its command.
    std::optional<routing::ShardId> shard;
    hot::Ticket ticket;
    Duration expected;
    Duration own;  // Its round trip, less the network's time and its wait for earlier stalls.
    report::SlowRequest entry;
  };

  std::optional<routing::ShardId> shard_of(std::span<const command::Call> calls,
                                           const resp::Lane& lane) const;
  report::SlowRequest describe(const Request& request, const resp::Reply& reply);
  bool is_likelier(const Suspect& one, const Suspect& other) const;
  void end_stall();
  void add_slow(report::SlowRequest entry, uint32_t among);
  void add_large(report::SlowRequest entry);

  const Backends& backends_;
  TurnClock& clock_;
  const report::ProxyCounters& counters_;
  Identify identify_;
  resp::ScanSpace space_{.max_bulk_bytes = INT64_MAX};
  struct ShardTimes {
    Duration network{};
    Time stalled_until;
  };
  // The entry with no id is for requests that may go to several shards.
  std::map<std::optional<routing::ShardId>, ShardTimes> shards_;

  std::vector<Suspect> suspects_;  // Of the stall in hand, the likeliest first.
  uint32_t stalled_ = 0;           // All the requests in it that may be slow.
  Duration stall_cost_{};          // The time that those are known to take.
  Time stall_ended_;

  std::vector<report::SlowRequest> slow_;
  std::vector<report::SlowRequest> large_;
  std::shared_ptr<const report::SlowRequests> published_;  // Null if they have changed since.
};

}  // namespace heatsink::proxy
