#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "heatsink/backend/completion.h"
#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/config/config.h"
#include "heatsink/hot/access.h"
#include "heatsink/hot/cost/job.h"
#include "heatsink/hot/cost/load_table.h"
#include "heatsink/hot/decision.h"
#include "heatsink/hot/hot_cache.h"
#include "heatsink/hot/hot_command.h"
#include "heatsink/proxy/data/backends.h"
#include "heatsink/proxy/data/caller.h"
#include "heatsink/proxy/data/meter.h"
#include "heatsink/proxy/data/replica_choice.h"
#include "heatsink/proxy/data/reply_counter.h"
#include "heatsink/proxy/data/shared_reads.h"
#include "heatsink/proxy/data/slow_lane.h"
#include "heatsink/proxy/data/slow_log.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply.h"
#include "heatsink/routing/fanout/batch.h"
#include "heatsink/routing/fanout/path.h"
#include "heatsink/routing/topology/place.h"

// The path of every request that reads or writes data:
//
//   Client -> DataPath:  count -> cache -> admit -> send -> Backends -> Topology -> Connection
//     ^                             | hit                                             |
//     +-------- ReplyQueue <--------+------------------ Completion <------------------+
// Meter and HotCache count the request, HotCache decides whether it needs Redis, and SlowLane says
// when a costly one may go. DataPath alone gives out tickets, launches fills, and tells the cache
// of writes, so it alone keeps those in the order that the cache's promises depend on. A request
// that must wait leaves no trace, and starts again with a new ticket. tests/simulation drives this
// class.

namespace heatsink::proxy {

constexpr std::string_view kThrottled =
    "-THROTTLED a key of this command is over its limit_qps; try again shortly\r\n";

class DataPath {
 public:
  // The config is read as it stands at each request; call configure() when it has changed.
  // `ring_at` asks for a call of on_alarm() at that time or, if it has come, later in this turn of
  // the loop.
  DataPath(const config::Config& config, Backends& backends, TurnClock& clock,
           std::function<void(Time)> ring_at, report::ProxyCounters& counters, uint64_t seed);
  void configure();
  void on_alarm();
  // Call it once a slice.
  void tick();

  // A template, so that the two usual cases make no virtual call on the caller.
  template <std::derived_from<Caller> Asker>
  void serve(Asker& caller, const command::Call& call) {
    using enum hot::Decision::Action;
    hot::Access access = access_of(caller, call, take_ticket());
    const bool is_usual = call.names_just_one_key() && !needs_care_ &&
                          caller.script_writes_.empty() &&
                          caller.shared_.last < access.oldest_unanswered;
    if (!is_usual && !prepare(caller, access)) return;
    if (meter_.wants(access.key_hash, call.spec())) [[unlikely]]
      return serve_observed(caller, access);

    const hot::Decision decision = look_up(access);
    if (decision.action == kHit) {
      ++counters_.hits;
      if (decision.sampled) sample_hit(caller, access, *decision.command, decision.reply->size());
      caller.answer(resp::Reply::of(*decision.reply));
    } else if (decision.action == kForward && decision.command == nullptr && is_usual &&
               !call.spec().changes_keys() && call.spec().has(command::kQuick)) {
      backends_.send(call, access.lane, {caller.links()},
                     caller.await(access.ticket, call.request().bytes.size()));
    } else if (decision.action == kShare) {
      share(caller, access, decision, nullptr);
    } else {
      carry_out(caller, access, decision, nullptr);
    }
  }

  // Calls `send(ticket, measured)` unless the transaction must wait for its turn, in which case the
  // caller is to try again then. `send` adds each command with serve_queued(). Unless it gives up,
  // it then calls `measured(done, send_batch)`, which calls `send_batch` with a completion to use.

  template <typename Send>
  bool serve_transaction(Caller& caller, const command::Spec& exec,
                         std::span<const command::Call> calls, routing::ShardId shard, Send send) {
    hot::Job job{exec, calls, caller.lane().db(), static_cast<uint32_t>(shard), 0};
    if (const auto key = job.first_key()) job.key_hash = cache_.hash_key(*key);
    std::optional<Observation> seen;
    if (meter_.wants(job.key_hash, exec)) {
      seen.emplace(meter_.observe(job, caller.sender()));
      if (!may_send(caller, *seen)) {
        enqueue(caller, *seen);
        return false;
      }
    }
    const hot::Ticket ticket = take_ticket();
    const uint64_t throttled_before = counters_.throttled;
    send(ticket, [&](backend::Completion done, auto send_batch) {
      backend::Completion noted = slow_log_.follow(
          caller, ticket, exec, calls, seen ? seen->forecast.micros : 0, std::move(done));
      if (!seen) return send_batch(std::move(noted));
      seen->ticket = ticket;
      meter_.count(*seen, true, caller.sender());
      meter_.measure(*seen, take_pass(caller, *seen), caller.lane(), caller.links(),
                     count_if_observed(&*seen, std::move(noted)), send_batch);
    });
    if (seen && counters_.throttled != throttled_before) {
      meter_.count(*seen, false, caller.sender());
      loads().add_fates(seen->records, report::Fates{.throttled = 1} * seen->stands_for);
    }
    return true;
  }
  // Adds one of a transaction's commands to its batch. They all have one ticket. Returns false, and
  // adds nothing, if the command is throttled.
  bool serve_queued(Caller& caller, hot::Ticket ticket, const command::Call& call,
                    routing::Batch& batch, backend::Completion done);
  // Keeps the call's reply cached though no client asks for it. Call it several times in expire_ms.
  void prewarm(const command::Call& call, const resp::Lane& lane);

  hot::Ticket take_ticket() { return ++ticket_; }
  hot::Ticket last_ticket() const { return ticket_; }
  // A backend has been lost or replaced, perhaps with writes that it had taken.
  void on_break();
  // Large replies may have made a backend close a connection, so reads go a few at a time for now.
  void beware_of_large_replies() { meter_.beware(); }
  bool has_broken_since(hot::Ticket ticket) const { return ticket <= last_break_; }

  // For reports, upkeep and invalidations. Requests reach it only through this class.
  hot::HotCache& cache() { return cache_; }
  hot::LoadTable& loads() { return meter_.loads(); }
  SlowLog& slow_log() { return slow_log_; }
  const ReplyCounter& replies() const { return replies_; }
  size_t waiting_for(routing::ShardId shard) { return slow_lane_.waiting(shard); }

  // Whether some shard's shared connections are stuck behind a write, as under CLIENT PAUSE WRITE.
  bool has_held_up_shard() const { return has_held_up_shard_; }
  // Whether the call is a read for such a shard. If it is its client's only request, it goes on the
  // spare lane.
  bool is_held_up(const command::Call& call, int db) const;

 private:
  template <typename Asker>
  hot::Access access_of(const Asker& caller, const command::Call& call, hot::Ticket ticket) const {
    return {call,
            caller.lane(),
            ticket,
            caller.id(),
            caller.oldest_unanswered(),
            caller.links() != nullptr ? hot::Via::kPrivate : hot::Via::kShared,
            call.key_count() > 0 ? cache_.hash_key(call.key(0)) : 0};
  }
  hot::Decision look_up(const hot::Access& access) {
    if (access.call.key_count() > 0) [[likely]]
      return cache_.look_up(access, clock_.now());
    return {access.may_send ? hot::Decision::Action::kForward
                            : hot::Decision::Action::kWaitForTurn};
  }

  bool prepare(Caller& caller, hot::Access& access);
  void serve_on_spare_lane(Caller& caller, const hot::Access& access);
  bool follow_shared_read(Caller& caller, hot::Access& access);
  void share(Caller& caller, const hot::Access& access, hot::Decision decision, Observation* seen);
  void serve_observed(Caller& caller, hot::Access& access);
  bool may_send(const Caller& caller, const Observation& seen);
  void enqueue(Caller& caller, const Observation& seen);
  SlowLane::Pass take_pass(Caller& caller, const Observation& seen);

  // In these, `seen` is null unless the request is being observed.
  void carry_out(Caller& caller, const hot::Access& access, hot::Decision decision,
                 const Observation* seen);
  void complete(Caller& caller, const hot::Access& access, const hot::Decision& decision,
                const Observation* seen, backend::Completion done);
  void send(Caller& caller, const hot::Access& access, routing::Detour detour,
            const Observation* seen, backend::Completion done);
  void forward(Caller& caller, const hot::Access& access, const Observation* seen,
               backend::Completion done);
  void send_measured(Caller& caller, const hot::Access& access, const Observation& seen,
                     backend::Completion done);
  void wait(Caller& caller, const hot::Access& access);

  backend::Completion begin_write(Caller& caller, const hot::Access& access, routing::Detour detour,
                                  backend::Completion done);

  // In reporting.cc.
  void sample_hit(Caller& caller, const hot::Access& access, const hot::HotCommand& command,
                  size_t reply_bytes);
  backend::Completion time_if_sampled(Caller& caller, const hot::Access& access,
                                      const hot::Decision& decision, backend::Completion done);
  backend::Completion count_if_observed(const Observation* seen, backend::Completion done) {
    return seen != nullptr ? replies_.follow_observed(*seen, std::move(done)) : std::move(done);
  }
  backend::Completion count_if_hot(Caller& caller, const hot::Decision& decision, bool is_queued,
                                   backend::Completion done);
  backend::Completion log_if_slow(Caller& caller, const hot::Access& access,
                                  const Observation* seen, backend::Completion done);

  // In mget.cc.
  bool may_go_key_by_key(const hot::Access& access) const;
  void serve_key_by_key(Caller& caller, const hot::Access& access, const Observation* seen);
  void share_mget(Caller& caller, const hot::Access& access, std::span<const uint32_t> hot_keys,
                  const Observation* seen);
  void send_cold_keys(Caller& caller, const hot::Access& access, const Observation* seen,
                      backend::Completion done);

  const config::Config& config_;
  Backends& backends_;
  TurnClock& clock_;
  report::ProxyCounters& counters_;
  bool redirects_ = backends_.redirects();
  bool has_held_up_shard_ = false;
  bool needs_care_ = redirects_;  // Either of those two, or replicas are in use.
  hot::Ticket ticket_ = 0;
  hot::Ticket last_break_ = 0;
  hot::HotCache cache_;
  SlowLane slow_lane_;
  SlowLog slow_log_;
  Meter meter_;
  ReplyCounter replies_;
  SharedReads shared_reads_;
  ReplicaChoice replicas_{backends_, slow_lane_};
};

}  // namespace heatsink::proxy
