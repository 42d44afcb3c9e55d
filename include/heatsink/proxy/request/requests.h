#pragma once

#include "heatsink/command/miss.h"
#include "heatsink/proxy/request/request.h"
#include "heatsink/proxy/request/slow_log.h"
#include "heatsink/proxy/schedule/run.h"

namespace heatsink::proxy {

constexpr std::string_view kThrottled =
    "-THROTTLED a key of this command is over its limit_qps; try again shortly\r\n";

// Where each Request begins and ends, and the accounts that are kept of them.
class Requests {
 public:
  Requests(const config::Config& settings, Backends& servers, TurnClock& turn_clock,
           std::function<void(Time)> ring_at, report::ProxyCounters& totals, uint64_t seed);

  hot::Ticket take_ticket() { return ++ticket_; }
  hot::Access access_of(const Caller& caller, const command::Call& call, uint64_t key_hash) {
    const hot::Via via = caller.links() != nullptr ? hot::Via::kPrivate : hot::Via::kShared;
    const hot::Ticket oldest = caller.oldest_unanswered();
    return {call,   caller.lane(), take_ticket(), caller.id(),
            oldest, key_hash,      via,           caller.is_whole_input(call.request().bytes)};
  }
  // Starts a client's request. The client's next reply will be this request's.
  Request& start(Caller& caller, const hot::Access& access, size_t bytes, bool may_be_kept = true) {
    auto* request = new Request(*this, &caller, access, may_be_kept);
    caller.replies().add(*request, bytes);
    return *request;
  }
  // Starts a request of heatsink's own.
  Request& start_own(const command::Call& call, const resp::Lane& lane);
  // Starts a request that does part of another's work, under that one's ticket and in its client's
  // name.
  Request& start_part(const hot::Access& access) {
    return *new Request(*this, nullptr, access, true);
  }

  // Has Meter make a forecast, and measure the request if it is sent.
  void observe(Request& request);
  // Counts an observed request in the load. It is `sent` if it causes a request to Redis.
  void count(Request& request, bool sent);
  routing::ShardId shard_of(const Request& request) const;
  // Counts the request against limit_qps, for one whose look_up() has not done so.
  bool is_within_limit(const Request& request) { return cache.allow(request.access, clock.now()); }
  bool forward_if(bool is_allowed, Request& request) {
    is_allowed ? void(request.decision = {}) : throttle(request, request.call());
    return is_allowed;
  }
  // Refuses the request. `call` is the one that is over its limit.
  void throttle(Request& request, const command::Call& call);
  // Only counts a refusal, for a call that has no Request.
  void note_throttled(const command::Call& call);

  // Claims the keys of a write that is yet to be sent. Any holder of one of them is given notice.
  void claim_keys(Request& request);

  // Ends the request with this reply. The cache hears that a write is over before any client does.
  void finish(Request& request, const resp::Reply& reply) {
    assert(!request.is_waiting());
    if (request.extras || request.hot_command != 0 || request.departure ||
        SlowLog::is_large(reply) || cache.may_have_turned_hot(request.access.ticket) ||
        (request.writes_its_key && !leases.is_clear(request.place, request.access.key_hash)))
        [[unlikely]]
      return finish_unusual(request, reply);
    note_answered(request, reply);
    if (!request.writes_its_key && command::may_look_missing(reply.bytes))
      note_if_miss(request, reply);
    request.PendingReply::complete(reply);
  }

  const report::Histogram& latency_of(size_t counter) const { return latencies_[counter]; }
  // The command and first key of the latest request that was throttled.
  const std::string& last_throttled() const { return last_throttled_; }

  const config::Config& config;
  Backends& backends;
  TurnClock& clock;
  report::ProxyCounters& counters;
  hot::HotCache cache;
  SlowLog slow_log;
  Meter meter;
  Leases leases;
  // Is told of each key of a write that has extras, once Redis has run that write.
  std::function<void(const Request&, uint64_t key_hash, const resp::Reply&)> on_written;

 private:
  void note_answered(Request& request, const resp::Reply& reply) {
    if (request.writes_its_key) cache.end_write(request.access.key_hash);
    if (request.run != nullptr) request.run->on_reply(reply.bytes.size(), reply.unanswered);
  }
  void note_if_miss(const Request& request, const resp::Reply& reply);
  void finish_unusual(Request& request, const resp::Reply& received);
  void acknowledge(Request& request, const resp::Reply& reply, const resp::Reply& received);
  void tell_of_written_keys(const Request& request, const resp::Reply& reply) const;
  SharedBytes stale_in_place_of(const resp::Reply& reply, const Request& request);
  void show_cache(const Request& request, const resp::Reply& reply);
  void count_reply(const Request& request, const resp::Reply& reply);
  void count_observed(const Request& request, Observation& seen, const resp::Reply& reply);
  void count_hot(uint64_t command, const Request& request, const resp::Reply& reply);

  hot::Ticket ticket_ = 0;
  std::vector<report::Histogram> latencies_{command::kCounters};
  std::string last_throttled_;
};

}  // namespace heatsink::proxy
