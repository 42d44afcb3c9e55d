// When does it enter Redis's queue, and at which server?
//
// - This is the only place where a request waits for the sake of other clients.
// - A costly request passes only with a pass of the slow lane, which lasts until its reply.
// - A read passes with a replica only if it is its client's own, and nothing will ride on it.
#pragma once

#include "heatsink/proxy/data/replica_choice.h"
#include "heatsink/proxy/request/requests.h"

namespace heatsink::proxy {

class AdmitStage {
 public:
  // `ring_at` asks for a call of send_due() at that time or, if it has come, later in this turn.
  AdmitStage(Requests& requests, SlowLane& slow_lane, ReplicaChoice& replicas,
             std::function<void(Time)> ring_at, Next next)
      : requests_(requests),
        slow_lane_(slow_lane),
        replicas_(replicas),
        ring_at_(std::move(ring_at)),
        next_(std::move(next)) {}
  AdmitStage(const AdmitStage&) = delete;
  AdmitStage& operator=(const AdmitStage&) = delete;
  ~AdmitStage();

  bool pass(Request& request) {
    request.enter(Stage::kAdmit);
    return (!request.extras && !replicas_.is_in_use()) || weigh(request);
  }
  // For a costly request.
  bool would_queue(const Request& request) {
    return requests_.config.slow_lane && !slow_lane_.has_room(request.seen()->demand.shard);
  }
  void send_due();
  // Call it once a slice. Returns the shards and replicas that there are.
  routing::ShardIds tick();

 private:
  struct Turn;

  bool weigh(Request& request);
  void choose_server(Request& request);

  Requests& requests_;
  SlowLane& slow_lane_;
  ReplicaChoice& replicas_;
  std::function<void(Time)> ring_at_;
  Next next_;
  std::deque<Turn*, PoolAllocator<Turn*>> due_;
};

}  // namespace heatsink::proxy
