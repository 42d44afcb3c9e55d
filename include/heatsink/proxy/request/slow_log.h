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
#include "heatsink/proxy/request/stall.h"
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
// another, so it isn't followed. Late replies that come together are one Stall, and only its causes
// are listed. Where heatsink hasn't timed those, it asks Redis's own slow log.
class SlowLog {
 public:
  static constexpr size_t kMostSlow = 128;
  static constexpr size_t kMostLarge = 32;
  using Identify = std::function<report::Requester(uint64_t client_id)>;

  SlowLog(Backends& backends, TurnClock& clock) : backends_(backends), clock_(clock) {}
  // Sets how clients are named. Without it, they are known only by their ids.
  void identify_with(Identify identify) { identify_ = std::move(identify); }

  static bool may_be_slow(const command::Call& call) {
    return !call.spec().has(command::kQuick) || call.request().bytes.size() >= kLongRequestBytes;
  }
  static bool is_large(const resp::Reply& reply) {
    return reply.bytes.size() >= report::SlowRequests::kLargeFrom;
  }
  // Call it for a request that is being sent. The request isn't followed if nothing can be learned
  // from it.
  void follow(Request& request);
  // For a request that is followed, or whose reply is large.
  void on_reply(const Request& request, const resp::Reply& reply);
  // A request that was followed took Redis this long. Its reply came just now.
  void on_timed(hot::Ticket ticket, Duration taken) { stall_.on_timed(ticket, taken); }

  // Call it once a slice.
  void tick();
  std::shared_ptr<const report::SlowRequests> entries();

 private:
  static constexpr size_t kLongRequestBytes = size_t{16} << 10;

  std::optional<routing::ShardId> shard_of(std::span<const command::Call> calls,
                                           const resp::Lane& lane) const;
  report::SlowRequest describe(const Request& request, const resp::Reply& reply);
  std::vector<uint64_t> marks_of(const Request& request) const;
  void end_stall();
  void add_slow(std::vector<report::SlowRequest> entries);
  void add_large(report::SlowRequest entry);

  Backends& backends_;
  TurnClock& clock_;
  Identify identify_;
  resp::ScanSpace space_{.max_bulk_bytes = INT64_MAX};
  struct ShardTimes {
    Duration network{};
    Time stalled_until;
  };
  // The entry with no id is for requests that may go to several shards.
  std::map<std::optional<routing::ShardId>, ShardTimes> shards_;

  Stall stall_;
  size_t inquiries_out_ = 0;
  Time stall_ended_;

  std::vector<report::SlowRequest> slow_;
  std::vector<report::SlowRequest> large_;
  std::shared_ptr<const report::SlowRequests> published_;  // Null if they have changed since.
};

}  // namespace heatsink::proxy
