#include "heatsink/proxy/data/order_stage.h"

#include "heatsink/hot/guard.h"
#include "heatsink/routing/fanout/refusal.h"

namespace heatsink::proxy {

void OrderStage::review() {
  has_held_up_shard_ = std::ranges::any_of(
      backends_.topology.shards(),
      [this](const routing::Shard& shard) { return backends_.is_held_up(shard.id()); });
  needs_care_ = redirects_ || has_held_up_shard_ || replicas_.is_in_use();
}

[[gnu::noinline]] bool OrderStage::is_plain_after_all(const Caller& caller,
                                                      const hot::Access& access) const {
  return !has_held_up_shard_ && access.via == hot::Via::kShared &&
         caller.trail.key_guard.is_idle(access) && !replicas_.stands_in_for_primary(access);
}

bool OrderStage::is_held_up(const command::Call& call, int db) const {
  const auto is_stuck = [this](const auto& shard) { return backends_.is_held_up(shard.id()); };
  return call.spec().only_reads() && backends_.any_shard_of(call, db, is_stuck);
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
  if (request.bundle() != nullptr) return true;  // EXEC's row in own_commands.cc has ordered it.
  if (must_wait(request)) {
    request.wait_for_replies(Stage::kOrder);
    return false;
  }

  Caller& caller = *request.caller;
  if (replicas_.stands_in_for_primary(access)) access.via = hot::Via::kReplica;
  request.can_be_overtaken = redirects_ && backends_.can_be_overtaken(request.call());
  // Nothing keeps redirected requests in order on private connections.
  if (redirects_ && access.via == hot::Via::kPrivate) caller.hold();
  if (has_held_up_shard_ && access.via == hot::Via::kShared &&
      access.oldest_unanswered == hot::kNoTicket && is_held_up(request.call(), request.db)) {
    // Nothing orders the spare lane with the client's own, or with the cache's fills.
    const resp::Lane spare = access.lane.spare();
    request.keep_call(&spare);
    access.via = hot::Via::kSharedRead;
    ++requests_.counters.spare_reads;
    if (hot::guard_is_on("a read on the spare lane is alone")) caller.hold();
  }
  return true;
}

}  // namespace heatsink::proxy
