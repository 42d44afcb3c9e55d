// The path of every request that reads or writes data:
//
//   Client -> Order -> Cache -> Combine -> Announce -> Admit -> Upstream -> Backends -> Connection
//     ^                  | hit                                                              |
//     +--- ReplyQueue <--+-------------------- Requests::finish <---------------------------+
//
// Each stage's header says what it answers for. Its pass() returns true if the request goes on.
// Otherwise the stage has finished the request, or keeps it and later gives it to its `next`. This
// class only joins them up. tests/simulation drives it.
#pragma once

#include "heatsink/proxy/data/admit_stage.h"
#include "heatsink/proxy/data/announce_stage.h"
#include "heatsink/proxy/data/cache_stage.h"
#include "heatsink/proxy/data/combine_stage.h"
#include "heatsink/proxy/data/order_stage.h"
#include "heatsink/proxy/data/upstream_stage.h"

namespace heatsink::proxy {

class DataPath {
 public:
  // The config is read as it stands at each request; call configure() when it has changed.
  // `ring_at` asks for a call of on_alarm() at that time or, if it has come, later in this turn of
  // the loop.
  DataPath(const config::Config& config, Backends& backends, TurnClock& clock,
           const std::function<void(Time)>& ring_at, report::ProxyCounters& counters,
           uint64_t seed);
  void configure();
  void on_alarm();
  // Call it once a slice.
  void tick();

  // Call these two around the requests that are taken from one piece of a client's input.
  void begin_input(const Caller& caller, size_t bytes) { admit_.begin_input(caller, bytes); }
  void end_input() { admit_.end_input(); }
  // The client's next reply will be the call's. A plain hit needs no Request.
  void serve(Caller& caller, const command::Call& call) {
    if (!call.names_just_one_key()) [[unlikely]]
      return serve_several_keys(caller, call);
    const hot::Access access = requests_.access_of(caller, call, cache().hash_key(call.key(0)));
    const bool is_plain = order_.is_plain(caller, access);
    if (!is_plain || requests_.meter.wants(access.key_hash, call.spec(), caller)) [[unlikely]]
      return serve_unusual(caller, access, is_plain);
    const hot::Decision decision = cache_.look_up(access);
    if (decision.action == hot::Decision::Action::kHit)
      return cache_.answer(caller, access, decision);
    if (decision.action != hot::Decision::Action::kForward || decision.command != nullptr ||
        order_.needs_care()) [[unlikely]]
      return go_on_from_look_up(caller, access, decision);
    // The stages between would have nothing to do.
    Request& request = requests_.start(caller, access, call.request().bytes.size(), false);
    const routing::Topology& topology = requests_.backends.topology;
    const routing::Shard& shard = topology.is_one_server()
                                      ? topology.shards().front()
                                      : topology.shard_of(call.key(0), request.db);
    const bool is_quick = !SlowLog::may_be_slow(call);
    if (access.via != hot::Via::kShared ||
        !announce_.pass_usual(request, call.spec(), shard.id()) ||
        !admit_.pass_usual(request, call, !is_quick, shard.id())) [[unlikely]]
      return run(Stage::kAnnounce, request);
    is_quick ? upstream_.send_quick(request, call, shard) : upstream_.send_slow(request, shard);
  }
  // The same for a transaction, whose calls hold so many `bytes`.
  void serve(Caller& caller, const command::Call& exec, std::unique_ptr<Bundle> bundle,
             size_t bytes);
  // The same for a call whose Request needs extras, which `prepare` fills in.
  void serve(Caller& caller, const command::Call& call,
             const std::function<void(Request&)>& prepare);
  // Sends a cheap read of heatsink's own to the key's primary, past the cache and the slow lane.
  void ask(const command::Call& call, const resp::Lane& lane, backend::Completion done);
  // For a request that is_due().
  void resume(Request& request);
  // Keeps the call's reply cached though no client asks for it. Call it several times in expire_ms.
  void prewarm(const command::Call& call, const resp::Lane& lane);

  // A backend has been lost or replaced, perhaps with writes that it had taken.
  void on_break();
  bool has_broken_since(hot::Ticket ticket) const { return ticket <= last_break_; }

  // For reports, upkeep and invalidations.
  Requests& requests() { return requests_; }
  hot::HotCache& cache() { return requests_.cache; }
  Leases& leases() { return requests_.leases; }
  hot::LoadTable& loads() { return requests_.meter.loads(); }
  size_t waiting_for(routing::ShardId shard) { return scheduler_.waiting(shard); }

 private:
  void serve_several_keys(Caller& caller, const command::Call& call);  // Or none.
  void serve_unusual(Caller& caller, const hot::Access& access, bool is_observed);
  void go_on_from_look_up(Caller& caller, const hot::Access& access, hot::Decision decision);
  void run(Stage from, Request& request);

  Scheduler scheduler_;
  Requests requests_;
  ReplicaChoice replicas_;
  OrderStage order_;
  CacheStage cache_;
  CombineStage combine_;
  AnnounceStage announce_;
  AdmitStage admit_;
  UpstreamStage upstream_{requests_};
  hot::Ticket last_break_ = 0;
};

}  // namespace heatsink::proxy
