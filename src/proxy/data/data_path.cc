#include "heatsink/proxy/data/data_path.h"

#include <utility>

#include "heatsink/base/pool.h"
#include "heatsink/hot/guard.h"
#include "heatsink/proxy/data/fill.h"

namespace heatsink::proxy {

using Action = hot::Decision::Action;

DataPath::DataPath(const config::Config& config, Backends& backends, TurnClock& clock,
                   std::function<void(Time)> ring_at, report::ProxyCounters& counters,
                   uint64_t seed)
    : config_(config),
      backends_(backends),
      clock_(clock),
      counters_(counters),
      cache_(
          config, seed,
          [&backends](std::string_view key, int db) {
            return backends.name_of(backends.shard_of(key, db));
          },
          [&backends](std::string_view key) { return backends.group_of(key); }, clock.now()),
      slow_lane_(clock, ring_at),
      slow_log_(backends, clock, counters),
      meter_(config, cache_.policies(), backends, slow_lane_, slow_log_, clock, counters, seed),
      replies_(cache_, meter_.loads(), clock, counters),
      shared_reads_(config, backends, cache_, meter_, slow_lane_, replies_, clock,
                    std::move(ring_at)) {
  replicas_.configure(config);
  needs_care_ |= replicas_.is_in_use();
}

void DataPath::on_alarm() {
  slow_lane_.give_due_turns();
  shared_reads_.send_due();
}

void DataPath::configure() {
  cache_.configure(config_);
  meter_.loads().configure(config_);
  replicas_.configure(config_);
  needs_care_ |= replicas_.is_in_use();
}

void DataPath::tick() {
  const routing::ShardIds shards = backends_.shards();
  routing::ShardIds servers = shards;
  slow_log_.tick(shards);
  has_held_up_shard_ = false;
  for (const routing::ShardId shard : shards) {
    has_held_up_shard_ |= backends_.is_held_up(shard);
    if (backends_.is_held_up(shard) || !config_.slow_lane) slow_lane_.let_all_through(shard);
    if (!backends_.owes_replies(shard)) slow_lane_.write_off_overdue(shard);
    for (const routing::Replica* replica : backends_.replicas_of(shard)) {
      servers.insert(replica->id());
      if (!replica->is_usable() || !config_.slow_lane) slow_lane_.let_all_through(replica->id());
      if (replica->in_flight() == 0) slow_lane_.write_off_overdue(replica->id());
    }
  }
  slow_lane_.forget_all_but(servers);
  meter_.tick(servers);
  needs_care_ = redirects_ || has_held_up_shard_ || replicas_.is_in_use();
}

// Completes the access. Returns false if the request has been dealt with, and goes no further.
[[gnu::noinline, gnu::flatten]] bool DataPath::prepare(Caller& caller, hot::Access& access) {
  const command::Call& call = access.call;
  if (caller.shared_.last >= access.oldest_unanswered && !follow_shared_read(caller, access))
    return false;
  if (replicas_.is_in_use() && replicas_.stands_in_for_primary(access))
    access.via = hot::Via::kReplica;
  if (!call.names_just_one_key()) {
    const std::string_view refusal = backends_.refusal(call, access.lane.db());
    if (!refusal.empty()) {
      caller.answer({refusal});
      return false;
    }
    access.may_go_key_by_key = may_go_key_by_key(access);
  }
  if (redirects_ && caller.key_guard_.holds_back(access)) {
    caller.retry_after_replies();
    return false;
  }
  if (has_held_up_shard_ && access.via == hot::Via::kShared &&
      access.oldest_unanswered == hot::kNoTicket && is_held_up(call, access.lane.db())) {
    serve_on_spare_lane(caller, access);
    return false;
  }
  if (call.is_cacheable() && hot::guard_is_on("a client sees its own script's writes"))
    caller.script_writes_.restrict(access, backends_);
  return true;
}

bool DataPath::is_held_up(const command::Call& call, int db) const {
  for (size_t i = 0; i < call.key_count() && call.spec().only_reads(); ++i) {
    if (backends_.is_held_up(backends_.shard_of(call.key(i), db))) return true;
  }
  return false;
}

// Nothing orders the spare lane with the client's own. So the read is the client's only request,
// and has no part in the cache's fills.
[[gnu::noinline]] void DataPath::serve_on_spare_lane(Caller& caller, const hot::Access& access) {
  const resp::Lane spare = access.lane.spare();
  const hot::Access detoured{access.call,      spare,          access.ticket,
                             access.client_id, hot::kNoTicket, hot::Via::kSharedRead,
                             access.key_hash};
  ++counters_.spare_reads;
  if (hot::guard_is_on("a read on the spare lane is alone")) caller.hold();
  const hot::Decision decision = look_up(detoured);
  decision.action == Action::kShare ? share(caller, detoured, decision, nullptr)
                                    : carry_out(caller, detoured, decision, nullptr);
}

[[gnu::noinline]] void DataPath::serve_observed(Caller& caller, hot::Access& access) {
  const command::Call& call = access.call;
  const hot::Job job{call.spec(),
                     {&call, 1},
                     access.lane.db(),
                     static_cast<uint32_t>(backends_.shard_of(call, access.lane, {})),
                     access.key_hash};
  Observation seen =
      meter_.observe(job, caller.sender(), access.oldest_unanswered == hot::kNoTicket);
  seen.ticket = access.ticket;
  const std::optional<routing::ShardId> replica =
      replicas_.is_in_use() ? replicas_.choose(access, caller, caller.last_write_) : std::nullopt;
  if (replica) seen.demand.shard = *replica;
  // What may block takes time that isn't Redis's.
  const bool is_measurable = !call.blocks() && !call.spec().has(command::kAdmin);
  access.may_send = !is_measurable || may_send(caller, seen);
  if (call.key_count() > 0) cache_.appraise(access, seen.forecast, seen.key_is_hot);

  const hot::Decision decision = look_up(access);
  // What the cache or other clients will have too is read from the primary.
  seen.is_for_replica =
      replica && (decision.action == Action::kForward || decision.action == Action::kKeyByKey ||
                  decision.action == Action::kWaitForTurn);
  if (!seen.is_for_replica) seen.demand.shard = static_cast<routing::ShardId>(job.shard);
  if (decision.action == Action::kShare) return share(caller, access, decision, &seen);
  if (decision.action == Action::kWaitForTurn) {
    caller.retry_at_turn();
    return enqueue(caller, seen);
  }
  const bool is_sent = decision.action != Action::kHit && decision.action != Action::kJoin &&
                       decision.action != Action::kThrottle;
  if (decision.action != Action::kWait) meter_.count(seen, is_sent, caller.sender());
  carry_out(caller, access, decision, is_measurable ? &seen : nullptr);
  if (decision.action == Action::kFill && seen.is_costly()) slow_lane_.recall(seen.demand);
}

bool DataPath::may_send(const Caller& caller, const Observation& seen) {
  return !seen.is_costly() || !config_.slow_lane || slow_lane_.may_send(caller, seen.demand.shard);
}

void DataPath::enqueue(Caller& caller, const Observation& seen) {
  ++counters_.slow_lane_waits;
  caller.park_until_turn();
  slow_lane_.enqueue(caller, seen.demand);
}

SlowLane::Pass DataPath::take_pass(Caller& caller, const Observation& seen) {
  return seen.is_costly() ? slow_lane_.take_pass(caller, seen.demand) : SlowLane::Pass();
}

[[gnu::noinline, gnu::flatten]] void DataPath::carry_out(Caller& caller, const hot::Access& access,
                                                         hot::Decision decision,
                                                         const Observation* seen) {
  // Behind a shared read, one that is no longer hot enough to be shared must wait too.
  if (decision.action == Action::kWait ||
      (access.via == hot::Via::kSharedRead && access.oldest_unanswered != hot::kNoTicket))
    return wait(caller, access);
  if (redirects_ && decision.reply == nullptr) {
    // Nothing keeps redirected requests in order on private connections.
    if (access.via == hot::Via::kPrivate) caller.hold();
    if (backends_.can_be_overtaken(access.call)) caller.key_guard_.note_sent(access);
  }
  if (decision.action == Action::kKeyByKey) return serve_key_by_key(caller, access, seen);
  counters_.hits += decision.reply != nullptr ? 1 : 0;
  backend::Completion done = caller.await(access.ticket, access.call.request().bytes.size());
  complete(
      caller, access, decision, seen,
      decision.action == Action::kJoin ? replies_.follow_hit(std::move(done)) : std::move(done));
}

[[gnu::noinline]] void DataPath::wait(Caller& caller, const hot::Access& access) {
  // Redis queued a script's invalidations before it answered the script.
  while (const auto shard = caller.script_writes_.take_answered(access, backends_))
    backends_.catch_up(*shard, caller.await_silently(access.ticket));
  caller.retry_after_replies();
}

// Sees that `done` gets its reply, in the way that the decision says.
void DataPath::complete(Caller& caller, const hot::Access& access, const hot::Decision& decision,
                        const Observation* seen, backend::Completion done) {
  const bool is_answered = decision.reply != nullptr || decision.action == Action::kThrottle;
  if (is_answered && seen != nullptr) replies_.count_answered_at_once(*seen);
  backend::Completion waiter = time_if_sampled(
      caller, access, decision,
      is_answered
          ? std::move(done)
          : count_if_observed(seen, count_if_hot(caller, decision, false, std::move(done))));
  switch (decision.action) {
    case Action::kHit: return std::move(waiter).answer(resp::Reply::of(*decision.reply));
    case Action::kHitAndRenew:
      std::move(waiter).answer(resp::Reply::of(*decision.reply));
      return send(caller, access, {}, seen,
                  make_pooled<Fill>(cache_, clock_)->launch(decision, access, backends_));
    case Action::kJoin: return static_cast<Fill*>(decision.flight)->add_waiter(std::move(waiter));
    case Action::kFill: {
      const auto fill = make_pooled<Fill>(cache_, clock_);
      fill->add_waiter(std::move(waiter));
      return send(caller, access, {}, seen, fill->launch(decision, access, backends_));
    }
    case Action::kThrottle:
      replies_.count_throttled(access.call, decision.command, seen);
      return std::move(waiter).answer({kThrottled});
    default: return forward(caller, access, seen, std::move(waiter));
  }
}

void DataPath::forward(Caller& caller, const hot::Access& access, const Observation* seen,
                       backend::Completion done) {
  std::optional<routing::ShardId> replica;
  if (seen != nullptr && seen->is_for_replica) replica = seen->demand.shard;
  if (seen == nullptr && replicas_.is_in_use())
    replica = replicas_.choose(access, caller, caller.last_write_);
  if (!replica) return send(caller, access, {caller.links()}, seen, std::move(done));

  caller.shared_ = {.last = access.ticket, .is_at_replicas = true};
  const auto transmit = [&](backend::Completion whole) {
    backends_.send_to_replica(access.call, access.lane, *replica, std::move(whole));
  };
  backend::Completion noted = log_if_slow(caller, access, seen, std::move(done));
  if (seen == nullptr) return transmit(std::move(noted));
  loads().add_fates(seen->records, report::Fates{.at_replicas = 1} * seen->stands_for);
  meter_.measure(*seen, take_pass(caller, *seen), access.lane, nullptr, std::move(noted), transmit);
}

void DataPath::send(Caller& caller, const hot::Access& access, routing::Detour detour,
                    const Observation* seen, backend::Completion done) {
  // A transaction is noted as a whole.
  backend::Completion noted = detour.batch != nullptr
                                  ? std::move(done)
                                  : log_if_slow(caller, access, seen, std::move(done));
  backend::Completion whole = access.call.spec().changes_keys()
                                  ? begin_write(caller, access, detour, std::move(noted))
                                  : std::move(noted);
  if (seen != nullptr) return send_measured(caller, access, *seen, std::move(whole));
  backends_.send(access.call, access.lane, detour, std::move(whole));
}

[[gnu::noinline]] void DataPath::send_measured(Caller& caller, const hot::Access& access,
                                               const Observation& seen, backend::Completion done) {
  meter_.measure(seen, take_pass(caller, seen), access.lane, caller.links(), std::move(done),
                 [&](backend::Completion measured) {
                   backends_.send(access.call, access.lane, {caller.links()}, std::move(measured));
                 });
}

// The cache hears of a write before it is sent, and again before its client has the reply.
backend::Completion DataPath::begin_write(Caller& caller, const hot::Access& access,
                                          routing::Detour detour, backend::Completion done) {
  if (std::exchange(caller.restarts_writes_, false)) caller.first_write_ = access.ticket;
  caller.last_write_ = access.ticket;
  if (access.call.spec().has(command::kRunsCode))
    caller.script_writes_.note(backends_.shard_of(access.call, access.lane, detour), access.ticket);
  hot::WrittenKeys keys;
  cache_.begin_write(access, keys, clock_.now());
  return [this, keys = std::move(keys), done = std::move(done)](const resp::Reply& reply) mutable {
    cache_.end_write(keys);
    std::move(done).answer(reply);
  };
}

bool DataPath::serve_queued(Caller& caller, hot::Ticket ticket, const command::Call& call,
                            routing::Batch& batch, backend::Completion done) {
  hot::Access access = access_of(caller, call, ticket);
  if (access.via == hot::Via::kShared) access.via = hot::Via::kTransaction;
  const hot::Decision decision = look_up(access);
  if (decision.sampled)
    cache_.note_sender(decision.command->id, caller.sender(), call.request().bytes.size());
  if (decision.action == Action::kThrottle) {
    replies_.count_throttled(call, decision.command, nullptr);
    return false;
  }
  send(caller, access, {caller.links(), &batch}, nullptr,
       count_if_hot(caller, decision, true, std::move(done)));
  return true;
}

void DataPath::prewarm(const command::Call& call, const resp::Lane& lane) {
  const hot::Access access{call,
                           lane,
                           take_ticket(),
                           0,
                           hot::kNoTicket,
                           hot::Via::kShared,
                           cache_.hash_key(call.key(0))};
  const hot::Decision decision = cache_.prewarm(access, clock_.now());
  if (decision.action == Action::kFill)
    backends_.send(call, lane, {},
                   make_pooled<Fill>(cache_, clock_)->launch(decision, access, backends_));
}

void DataPath::on_break() {
  cache_.invalidate_all(clock_.now());
  last_break_ = ticket_;
}

}  // namespace heatsink::proxy
