#include "heatsink/proxy/data/upstream_stage.h"

#include "heatsink/base/guard.h"
#include "heatsink/routing/fanout/refusal.h"

namespace heatsink::proxy {

[[gnu::noinline]] void UpstreamStage::begin_unusual_write(Request& request,
                                                          const command::Call& call,
                                                          routing::Detour detour) {
  const hot::Access& access = request.access;
  if (call.spec().has(command::kRunsCode))
    request.caller->trail.script_writes.note(requests_.backends.shard_of(call, access.lane, detour),
                                             access.ticket);
  requests_.cache.begin_write(access.part(call, 0), request.more().written, requests_.clock.now());
}

[[gnu::noinline, gnu::flatten]] void UpstreamStage::send_usual(Request& request) {
  const command::Call& call = request.call();
  const routing::Detour detour{request.links()};
  request.enter(Stage::kUpstream);
  if (call.spec().changes_keys()) begin_write(request, call, detour);
  if (SlowLog::may_be_slow(call)) requests_.slow_log.follow(request);
  requests_.backends.send(call, request.access.lane, detour, backend::Completion(request));
}

void UpstreamStage::tell_cache(Request& request, routing::Detour detour) {
  hot::HotCache& cache = requests_.cache;
  Request::Extras& extras = *request.extras;
  for (const command::Call& call : request.calls()) {
    if (call.spec().changes_keys()) {
      begin_write(request, call, detour);
    } else if (request.is_late() && call.key_count() > 0 &&
               guard_is_on("a late read is seen again")) {
      hot::Access access = request.access.part(call, cache.hash_key(call.key(0)));
      if (extras.bundle) access.via = hot::Via::kTransaction;
      if (extras.replica) access.via = hot::Via::kReplica;
      request.decision = cache.look_again(access, requests_.clock.now());
      if (request.decision.command != nullptr && !extras.bundle)
        request.hot_command = request.decision.command->id;
    }
  }
  if (request.decision.action != hot::Decision::Action::kFill) return;
  extras.fill = make_pooled<Fill>(cache, requests_.clock, extras.riders);
  extras.fill->launch(request.decision, request.access, requests_.backends);
}

[[gnu::noinline]] void UpstreamStage::send_unusual(Request& request) {
  request.enter(Stage::kUpstream);
  request.more();
  // The request may end within a send.
  const std::shared_ptr<Request::Extras> extras = request.extras;
  Backends& backends = requests_.backends;
  const resp::Lane& lane = request.access.lane;
  routing::Detour detour{request.links()};
  std::string_view refusal = extras->bundle ? extras->bundle->pack(backends) : "";
  if (request.is_late()) {
    request.decision = {};
    // Keys may have been placed anew since.
    if (!extras->bundle) refusal = routing::refusal(backends.topology, request.call(), request.db);
  }
  if (!refusal.empty()) return requests_.finish(request, {refusal});
  if (extras->bundle) detour.batch = &*extras->bundle->batch;
  tell_cache(request, detour);
  requests_.slow_log.follow(request);
  Meter& meter = requests_.meter;
  const std::shared_ptr<Observation>& seen = extras->seen;
  if (seen && extras->replica) {
    meter.loads().add_fates(seen->records, report::Fates{.at_replicas = 1} * seen->stands_for);
    meter.refund(*seen);
  }
  if (seen) meter.before_sending(seen, request.job(), request.access, detour.links);

  if (extras->bundle) {
    backends.send(*detour.batch, lane, detour.links, backend::Completion(request));
  } else if (extras->replica) {
    request.caller->trail.loose_reads = {.last = request.access.ticket, .is_at_replicas = true};
    backends.send_to_replica(request.call(), lane, *extras->replica, backend::Completion(request));
  } else {
    backends.send(request.call(), lane, detour, backend::Completion(request));
  }
  if (seen) meter.after_sending(seen, lane, detour.links);
}

}  // namespace heatsink::proxy
