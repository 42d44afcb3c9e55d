#include "heatsink/proxy/data/cache_stage.h"

#include "heatsink/base/guard.h"

namespace heatsink::proxy {

using Action = hot::Decision::Action;

[[gnu::noinline]] void CacheStage::sample_hit(Caller& caller, const hot::Access& access,
                                              hot::Decision decision) {
  note_hot(decision, access, caller);
  requests_.cache.on_sample(decision.command->id, Duration::zero(), decision.reply->size());
}

bool CacheStage::pass(Request& request) {
  request.enter(Stage::kCache);
  hot::Access& access = request.access;
  if (request.seen() == nullptr &&
      requests_.meter.wants(access.key_hash, request.spec, *request.caller))
    requests_.observe(request);
  request.decision = {};
  if (request.bundle() != nullptr) return pass_bundle(request);
  if (access.call.key_count() == 0) return follow_decision(request);

  if (access.call.is_cacheable() && guard_is_on("a client sees its own script's writes"))
    request.caller->trail.script_writes.restrict(access, requests_.backends);
  if (const Observation* seen = request.seen()) {
    access.would_queue = seen->is_costly() && ahead_.would_queue(request);
    requests_.cache.appraise(access, seen->forecast, seen->key_is_hot);
  }
  access.may_go_key_by_key = access.call.key_count() > 1 && may_go_key_by_key(access);
  // A cold read must wait behind its client's shared read. It is counted when it comes again.
  hot::HotCache& cache = requests_.cache;
  if (access.via == hot::Via::kSharedRead && access.oldest_unanswered != hot::kNoTicket &&
      !cache.is_hot(cache.identify(access)))
    return follow_decision(request);
  // A crowd's first reads may all be in the queue before any is known to be costly, and so hot.
  const bool is_in_crowd =
      access.would_queue && request.seen()->forecast.is_unmeasured && cache.is_queued_twice(access);
  request.decision = is_in_crowd ? hot::Decision{Action::kShare} : look_up(access);
  return follow_decision(request);
}

bool CacheStage::must_wait(const Request& request) const {
  const hot::Decision& decision = request.decision;
  if (decision.action == Action::kWait) return true;
  if (request.access.oldest_unanswered == hot::kNoTicket) return false;
  if (request.access.via == hot::Via::kSharedRead)
    return decision.action != Action::kShare || !ahead_.may_share(request);
  return decision.action == Action::kShare && request.is_worth_a_wait();
}

[[gnu::noinline]] void CacheStage::wait(Request& request) {
  Caller& caller = *request.caller;
  Backends& backends = requests_.backends;
  // Redis queued a script's invalidations before it answered the script.
  while (const auto shard = caller.trail.script_writes.take_answered(request.access, backends)) {
    requests_.cache.close_untracked_flights();
    backends.catch_up(*shard, caller.replies().hold_all());
  }
  request.wait_for_replies(Stage::kCache);
}

bool CacheStage::follow_decision(Request& request) {
  request.enter(Stage::kCache);
  const hot::Decision& decision = request.decision;
  Caller& caller = *request.caller;
  if (must_wait(request)) {
    wait(request);
    return false;
  }
  if (request.can_be_overtaken && decision.reply == nullptr)
    caller.trail.key_guard.note_sent(request.access);
  if (decision.action == Action::kKeyByKey) return pass_key_by_key(request);
  // Whether a shared read causes a request is for the next stage to say.
  const bool is_sent = decision.action == Action::kHitAndRenew ||
                       (!decision.spares_redis() && decision.action != Action::kThrottle);
  if (request.seen() != nullptr && decision.action != Action::kShare)
    requests_.count(request, is_sent);
  if (decision.reply != nullptr || decision.action == Action::kJoin) request.more().hits = 1;
  return carry_out(request, caller);
}

// For a request or a part of one.
bool CacheStage::carry_out(Request& request, Caller& caller) {
  const hot::Decision& decision = request.decision;
  note_hot(decision, request.access, caller);
  if (decision.command != nullptr) request.hot_command = decision.command->id;
  if (decision.sampled) {
    request.more().sampled_command = request.hot_command;
    request.extras->sampled_at = Clock::now();
  }
  if (decision.action == Action::kThrottle) {
    requests_.throttle(request, request.call());
    return false;
  }
  // If a key turns out to have expired since the fill was sent, the rider is sent by itself after
  // all. Nothing must overtake it then.
  if (decision.action == Action::kJoin && decision.command->policy.coherent &&
      decision.flight->sent != requests_.clock.now())
    caller.hold();
  if (decision.reply == nullptr) return true;
  finish_hit(request);
  return false;
}

[[gnu::noinline]] void CacheStage::finish_hit(Request& request) {
  const SharedBytes reply = *request.decision.reply;
  if (request.decision.action == Action::kHitAndRenew)
    renew(request.access, *request.decision.command, request.seen() != nullptr);
  request.outcome = Request::Outcome::kHit;
  requests_.finish(request, resp::Reply::of(reply));
}

// Launches a fill that no client waits for.
void CacheStage::renew(const hot::Access& access, hot::HotCommand& command, bool is_observed) {
  Request& renewal = requests_.start_part(access);
  renewal.access.may_wait = false;
  renewal.decision = {Action::kFill, false, &command};
  if (is_observed) requests_.observe(renewal);
  next_(renewal);
}

void CacheStage::note_hot(const hot::Decision& decision, const hot::Access& access,
                          Caller& caller) {
  using enum hot::Outcome;
  if (decision.command == nullptr) return;
  if (decision.sampled)
    requests_.cache.note_sender(decision.command->id, caller.sender(),
                                access.call.request().bytes.size());
  if (decision.action != Action::kForward) return;
  hot::Outcomes& outcomes = decision.command->outcomes;
  if (access.via == hot::Via::kTransaction) outcomes.add(kInTransaction);
  if (access.via == hot::Via::kPrivate) outcomes.add(caller.tracks_keys() ? kTracked : kWatched);
}

// A transaction's calls are counted and limited, and never answered from memory.
[[gnu::noinline]] bool CacheStage::pass_bundle(Request& request) {
  const command::Call* throttled = nullptr;
  for (const command::Call& call : request.calls()) {
    uint64_t& hot_command = request.extras->hot_commands.emplace_back();
    if (call.key_count() == 0) continue;
    hot::Access access = request.access.part(call, requests_.cache.hash_key(call.key(0)));
    access.via = hot::Via::kTransaction;
    const hot::Decision decision = look_up(access);
    note_hot(decision, access, *request.caller);
    if (decision.command != nullptr) hot_command = decision.command->id;
    if (decision.action != Action::kThrottle) continue;
    request.hot_command = hot_command;
    throttled = &call;
    break;
  }
  if (request.seen() != nullptr) requests_.count(request, throttled == nullptr);
  if (throttled != nullptr) requests_.throttle(request, *throttled);
  return throttled == nullptr;
}

}  // namespace heatsink::proxy
