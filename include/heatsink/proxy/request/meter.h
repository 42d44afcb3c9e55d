#pragma once

#include <array>
#include <map>
#include <memory>

#include "heatsink/base/time.h"
#include "heatsink/command/spec.h"
#include "heatsink/config/config.h"
#include "heatsink/hot/cost/cost_book.h"
#include "heatsink/hot/cost/job.h"
#include "heatsink/hot/cost/load_table.h"
#include "heatsink/hot/cost/party_table.h"
#include "heatsink/hot/cost/sampler.h"
#include "heatsink/hot/cost/sender_costs.h"
#include "heatsink/hot/policies.h"
#include "heatsink/hot/top_senders.h"
#include "heatsink/proxy/request/backends.h"
#include "heatsink/proxy/request/caller.h"
#include "heatsink/proxy/request/slow_log.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/shard.h"

namespace heatsink::proxy {

// A request that Meter is looking at.
struct Observation {
  bool is_costly() const { return forecast.turn > Micros::zero(); }

  uint64_t kind;
  uint32_t stands_for;  // How many requests this sample stands for.
  hot::Forecast forecast;
  routing::ShardId shard;                         // Or the replica that it goes to.
  std::optional<report::Reason> key_is_hot = {};  // Why its first key is hot, if it is.
  hot::LoadTable::RecordIds records = {};         // The records that it was counted in.
  bool is_counted = false;
  hot::PartyTable::Entry parties = {};
  float micros_charged = 0;  // The time charged to those records, for each request.
  bool is_charged = false;
  Time since;  // When it was observed or, once it is sent, when that was.

  // The rest is set when the request is sent.
  bool is_sent = false;
  bool is_timed = false;
  bool is_on_one_shard = false;
  size_t request_bytes = 0;
  uint64_t scope = 0;
  hot::Ticket ticket = 0;
  std::array<int64_t, 3> times = {};  // Redis's clock, in microseconds.
  size_t times_heard = 0;
  bool ran_between = false;  // Its reply came between those of the last two TIMEs.
};

// Finds out what requests cost Redis, and sums that by key, kind, sender and prefix.
//
// Replies come back in batches, so a round trip says little about one request. But Redis runs a
// connection's requests in order, so a TIME on either side of one shows how long it took. A third
// TIME ahead of those shows what TIME itself takes.
class Meter {
 public:
  Meter(const config::Config& config, const hot::Policies& policies, Backends& backends,
        SlowLog& slow_log, TurnClock& clock, report::ProxyCounters& counters, uint64_t seed);

  // Call it once for each request. If it returns true, call observe() next.
  bool wants(uint64_t key_hash, const command::Spec& spec, const Caller& caller) {
    return book_.watches(key_hash, spec) || sampler_.is_due(key_hash, caller.stratum);
  }
  // `is_alone` says that its client has no other request in flight.
  std::shared_ptr<Observation> observe(const hot::Job& job, const Caller* caller, bool is_alone);
  void refresh(Observation& seen, const hot::Job& job) {
    seen.forecast = book_.foresee(job, seen.kind, clock_.now());
  }
  // Counts an observed request in the load. It is `sent` if it causes a request to Redis.
  void count(Observation& seen, const hot::Job& job, bool sent, Caller& caller);
  // Adds the size of its reply to a request that has been counted.
  void count_reply(const Observation& seen, size_t bytes) {
    parties_.adjust(seen.parties,
                    report::Load{.bytes = static_cast<double>(bytes)} * seen.stands_for);
  }
  // Takes back the time charged to a counted request that doesn't reach its primary after all.
  void refund(Observation& seen);

  // These three measure a request.
  void before_sending(const std::shared_ptr<Observation>& seen, const hot::Job& job,
                      const hot::Access& access, routing::Links* links);
  void after_sending(const std::shared_ptr<Observation>& seen, const resp::Lane& lane,
                     routing::Links* links) {
    if (seen->is_timed) ask_time(seen, lane, links);
  }
  void on_reply(Observation& seen, const resp::Reply& reply);

  // Whether Redis may be sent TIME on this lane. The next function notes what Redis's reply shows
  // about that.
  bool may_time(const resp::Lane& lane) const {
    return !time_refused_until_.contains(lane.scope());
  }
  std::optional<Micros> read_time(const resp::Reply& reply, uint64_t scope);
  // Call it once a slice, with the shards and replicas that there are.
  void tick(const routing::ShardIds& servers);
  hot::LoadTable& loads() { return loads_; }
  report::PartyRows party_rows() const;
  uint64_t parties_dropped() const { return parties_.dropped(); }

  // What one of a client's quick commands costs a shard. TIME can't resolve one, so this is known
  // only while the scheduler times whole runs.
  std::function<std::optional<Duration>(routing::ShardId, uint64_t client)> cost_of_quick;

 private:
  struct RoundTrips {
    Duration shortest() const { return std::min(shortest_now, shortest_before); }

    Duration shortest_now = Duration::max();
    Duration shortest_before = Duration::max();
    Duration usual{};
  };

  float micros_for_parties(const Observation& seen, const hot::Job& job, Caller& caller);
  void ask_time(const std::shared_ptr<Observation>& seen, const resp::Lane& lane,
                routing::Links* links);
  void on_time(Observation& seen, const resp::Reply& reply);
  RoundTrips& note_round_trip(routing::ShardId shard, Duration round_trip);

  const config::Config& config_;
  Backends& backends_;
  SlowLog& slow_log_;
  TurnClock& clock_;
  report::ProxyCounters& counters_;
  hot::Sampler sampler_;
  hot::CostBook book_;
  hot::LoadTable loads_;
  hot::PartyTable parties_;
  hot::SenderCosts sender_costs_;
  std::map<routing::ShardId, RoundTrips> round_trips_;
  uint64_t ticks_ = 0;
  std::map<uint64_t, Time> time_refused_until_;  // By the lane's scope.
  bool has_warned_ = false;
};

}  // namespace heatsink::proxy
