#include "heatsink/proxy/data/admit_stage.h"

#include "heatsink/routing/topology/replica.h"

namespace heatsink::proxy {

// A turn may come within a reply, so the request goes on a little later.
struct AdmitStage::Turn final : Request::Place, SlowLane::Waiter {
  Turn(AdmitStage& its_stage, Request& waiting) : stage(its_stage), request(waiting) {}
  ~Turn() override { std::erase(stage.due_, this); }
  void on_turn() override {
    stage.due_.push_back(this);
    stage.ring_at_({});
  }

  AdmitStage& stage;
  Request& request;
};

AdmitStage::~AdmitStage() {
  slow_lane_.forget_all_but({});
  next_ = &Request::give_up;
  send_due();
}

// What the cache or other clients will have too is read from the primary.
void AdmitStage::choose_server(Request& request) {
  if (!replicas_.is_in_use() || request.caller == nullptr ||
      request.decision.action != hot::Decision::Action::kForward)
    return;
  const auto replica = replicas_.choose(request.access, request.caller->trail.last_write,
                                        request.extras ? request.extras->replica : std::nullopt);
  if (replica || request.extras) request.more().replica = replica;
  if (replica && request.seen() != nullptr) request.seen()->demand.shard = *replica;
}

[[gnu::noinline]] bool AdmitStage::weigh(Request& request) {
  choose_server(request);
  if (!request.is_costly()) return true;
  Observation& seen = *request.seen();
  if (!request.access.may_wait || !would_queue(request)) {
    seen.pass = slow_lane_.issue(seen.demand);
    return true;
  }
  ++requests_.counters.slow_lane_waits;
  auto turn = std::make_unique<Turn>(*this, request);
  Turn& waiter = *turn;
  request.wait(std::move(turn));
  slow_lane_.enqueue(waiter, seen.demand);
  return false;
}

void AdmitStage::send_due() {
  slow_lane_.give_due_turns();
  while (!due_.empty()) {
    Request& request = due_.front()->request;
    Observation& seen = *request.seen();
    // Servers may have come and gone, and more may be known of what it costs.
    seen.demand.shard = requests_.shard_of(request);
    if (requests_.backends.is_held_up(seen.demand.shard) && request.caller != nullptr &&
        request.spec.only_reads() && request.access.oldest_unanswered == hot::kNoTicket) {
      request.wait_for_replies(Stage::kOrder);  // It can take the spare lane.
      continue;
    }
    seen.pass = due_.front()->take_pass();
    request.go_on();
    requests_.meter.refresh(seen, request.job());
    if (!replicas_.is_in_use()) request.extras->replica.reset();
    choose_server(request);
    next_(request);
  }
}

routing::ShardIds AdmitStage::tick() {
  const Backends& backends = requests_.backends;
  const bool is_on = requests_.config.slow_lane;
  routing::ShardIds servers;
  for (const routing::Shard& shard : backends.topology.shards()) {
    servers.insert(shard.id());
    if (backends.is_held_up(shard.id()) || !is_on) slow_lane_.let_all_through(shard.id());
    if (!shard.primary().owes_shared_replies()) slow_lane_.write_off_overdue(shard.id());
    for (const routing::Replica* replica : shard.replicas()) {
      servers.insert(replica->id());
      if (!replica->is_usable() || !is_on) slow_lane_.let_all_through(replica->id());
      if (replica->in_flight() == 0) slow_lane_.write_off_overdue(replica->id());
    }
  }
  slow_lane_.forget_all_but(servers);
  return servers;
}

}  // namespace heatsink::proxy
