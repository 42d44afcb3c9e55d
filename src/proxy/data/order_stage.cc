#include "heatsink/proxy/data/order_stage.h"

#include "heatsink/base/guard.h"
#include "heatsink/routing/fanout/refusal.h"

namespace heatsink::proxy {

[[gnu::noinline]] bool OrderStage::is_plain_after_all(const Caller& caller,
                                                      const hot::Access& access) const {
  return access.via == hot::Via::kShared && caller.trail.key_guard.is_idle(access) &&
         !replicas_.stands_in_for_primary(access);
}

// Returns false if the client's earlier requests must be answered first.
bool OrderStage::take_track(Request& request) {
  Caller& caller = *request.caller;
  const resp::Track need = request.need();
  if (carries(caller.lane().track(), need) || caller.links() != nullptr) return true;
  if (request.access.oldest_unanswered != hot::kNoTicket &&
      guard_is_on("a client is on one track at a time")) {
    caller.trail.looks_ahead = Trail::kLooksAhead;
    return false;
  }
  // A request that has waited is in a pipeline that mixes reads and writes. On the mixed track, the
  // rest of that needn't wait again.
  const bool has_waited = &request.access.lane != &caller.lane();
  caller.set_track(has_waited ? resp::Track::kMixed : need);
  if (has_waited) request.set_track(resp::Track::kMixed);
  return true;
}

bool OrderStage::must_wait(Request& request) {
  Trail& trail = request.caller->trail;
  // A read at a replica could otherwise see a write that its client made after it.
  if (request.caller->awaits_loose_read() &&
      (trail.loose_reads.is_at_replicas ? !request.spec.only_reads() : !may_follow_(request)))
    return true;
  return redirects_ && trail.key_guard.holds_back(request.access);
}

bool OrderStage::pass(Request& request) {
  request.enter(Stage::kOrder);
  hot::Access& access = request.access;
  std::string_view refusal;
  if (request.bundle() != nullptr) {
    refusal = request.bundle()->refusal();
  } else if (!request.call().names_just_one_key()) {
    refusal = routing::refusal(backends_.topology, request.call(), request.db);
  }
  if (!refusal.empty()) {
    requests_.finish(request, {refusal});
    return false;
  }
  // EXEC's row in own_commands.cc has done the rest for a transaction.
  if (!take_track(request) || (request.bundle() == nullptr && must_wait(request))) {
    request.wait_for_replies(Stage::kOrder);
    return false;
  }

  if (request.bundle() != nullptr) return true;
  if (replicas_.stands_in_for_primary(access)) access.via = hot::Via::kReplica;
  request.can_be_overtaken = redirects_ && backends_.can_be_overtaken(request.call());
  // Nothing keeps redirected requests in order on private connections.
  if (redirects_ && access.via == hot::Via::kPrivate) request.caller->hold();
  return true;
}

}  // namespace heatsink::proxy
