// When does it enter Redis's queue, and at which server?
//
// - This is the only place where a request waits for the sake of other clients.
// - A request passes as part of a run, which its server's Window has admitted. Only what takes time
//   that isn't Redis's passes without one.
// - The runs that are open are all of one client, and are closed when its input has been taken.
// - A read passes with a replica only if it is its client's own, and nothing will ride on it.
#pragma once

#include "heatsink/proxy/data/open_runs.h"
#include "heatsink/proxy/data/replica_choice.h"
#include "heatsink/proxy/request/requests.h"
#include "heatsink/proxy/schedule/scheduler.h"

namespace heatsink::proxy {

class AdmitStage {
 public:
  AdmitStage(Requests& requests, Scheduler& scheduler, ReplicaChoice& replicas, Next next)
      : requests_(requests), scheduler_(scheduler), replicas_(replicas), next_(std::move(next)) {}
  AdmitStage(const AdmitStage&) = delete;
  AdmitStage& operator=(const AdmitStage&) = delete;
  ~AdmitStage();

  // Between these two calls, the caller's requests form runs. Any other request is a run by itself.
  void begin_input(const Caller& caller, size_t bytes) {
    taking_from_ = caller.id();
    input_bytes_ = bytes;
  }
  void end_input() {
    taking_from_ = kNoOne;
    open_runs_.close_all();
  }

  bool pass(Request& request);
  // A short cut for pass(), for a request that is still in its client's input, has no extras, and
  // names one key on that shard. If this returns false, nothing has been done.
  bool pass_usual(Request& request, const command::Call& call, bool is_slow,
                  routing::ShardId shard) {
    const size_t bytes = call.request().bytes.size();
    Run* run = open_runs_.find(shard);
    if (run == nullptr && (run = open_if_calm(request, shard)) == nullptr) [[unlikely]]
      return false;
    const Duration cost = run->cost_of(is_slow, bytes);
    if (!run->has_room_for(cost)) [[unlikely]]
      return false;
    run->add(is_slow, bytes, cost);
    request.run = run;
    return true;
  }
  // Call it after sending a request that has passed this stage.
  void on_sent() {
    if (std::exchange(has_lone_run_, false)) open_runs_.close_all();
  }

  // Whether this costly request would have to wait in the slow lane.
  bool would_queue(const Request& request);
  void send_due();
  // Call it once a slice. Returns the shards and replicas that there are.
  routing::ShardIds tick();

 private:
  static constexpr uint64_t kNoOne = UINT64_MAX;
  struct Turn;

  Run* open_if_calm(const Request& request, routing::ShardId shard);
  routing::ShardId choose_server(Request& request);
  bool is_exempt(const Request& request) const;
  uint64_t client_of(const Request& request) const;
  Demand demand_of(const Request& request, const Window& window) const;
  void open_run(Request& request, Window& window, const Demand& demand,
                Window::Admission admission);
  void give_turn(Request& request);
  void tick(routing::ShardId id, backend::Server& server, bool is_usable);

  Requests& requests_;
  Scheduler& scheduler_;
  ReplicaChoice& replicas_;
  Next next_;
  OpenRuns open_runs_{requests_};
  uint64_t taking_from_ = kNoOne;
  size_t input_bytes_ = 0;
  bool has_lone_run_ = false;
};

}  // namespace heatsink::proxy
