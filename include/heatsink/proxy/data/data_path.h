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
  // Serves a *streak*: requests of one client that have the same command and as many arguments.
  // What doesn't depend on their keys is decided once. `take_next` puts the next of them where the
  // call's request is, or returns false. A request that needs more than a look-up ends its streak.
  void serve(Caller& caller, const command::Call& call, auto take_next) {
    if (!call.names_just_one_key()) [[unlikely]]
      return serve_several_keys(caller, call);
    const std::string_view* key = &call.request().args[call.key_position(0)];
    hot::Access access = requests_.access_of(caller, call, cache().hash_key(*key));
    if (!order_.is_plain(caller, access)) [[unlikely]]
      return serve_unusual(caller, access, false);
    const Time now = requests_.clock.now();
    const hot::HotCache::Naming naming = cache().naming_of(access, now);
    const Traits traits = traits_of(access);
    Destination destination;
    for (;;) {
      if (requests_.meter.wants(access.key_hash, call.spec(), caller)) [[unlikely]]
        return serve_unusual(caller, access, true);
      const hot::Decision decision = cache().look_up(access, naming.id_of(access), now);
      if (decision.action == hot::Decision::Action::kHit) {
        cache_.answer(caller, access, decision);
      } else if (decision.action != hot::Decision::Action::kForward ||
                 decision.command != nullptr || !traits.goes_straight) [[unlikely]] {
        return go_on_from_look_up(caller, access, decision);
      } else if (!send_straight(caller, access, *key, traits, destination)) [[unlikely]] {
        return;
      }
      if (!traits.may_repeat || !take_next()) return;
      key = &call.request().args[call.key_position(0)];
      access.ticket = requests_.take_ticket();
      access.oldest_unanswered = caller.oldest_unanswered();
      access.key_hash = cache().hash_key(*key);
      if (traits.track_varies && !caller.take_track(call)) [[unlikely]]
        return serve_unusual(caller, access, false);
    }
  }
  // Serves one call. The client's next reply will be the call's.
  void serve(Caller& caller, const command::Call& call) {
    serve(caller, call, [] { return false; });
  }
  // Serves a transaction, whose calls add up to `bytes`.
  void serve(Caller& caller, const command::Call& exec, std::unique_ptr<Bundle> bundle,
             size_t bytes);
  // Serves a call whose Request needs extras, which `prepare` fills in.
  void serve_with_extras(Caller& caller, const command::Call& call,
                         const std::function<void(Request&)>& prepare);
  // Sends a cheap read of heatsink's own to the key's primary, past the cache and the slow lane.
  void ask(const command::Call& call, const resp::Lane& lane, backend::Completion done);
  // Carries on with a waiting request whose is_due() has become true.
  void resume(Request& request);
  // Keeps the call's reply cached though no client asks for it. Call it several times in expire_ms.
  void prewarm(const command::Call& call, const resp::Lane& lane);

  // A backend has been lost or replaced, perhaps with writes that it had taken.
  void on_break();
  bool has_broken_since(hot::Ticket ticket) const { return ticket <= last_break_; }

  // These parts are exposed for reports, upkeep and invalidations.
  Requests& requests() { return requests_; }
  hot::HotCache& cache() { return requests_.cache; }
  Leases& leases() { return requests_.leases; }
  hot::LoadTable& loads() { return requests_.meter.loads(); }
  size_t waiting_for(routing::ShardId shard) { return scheduler_.waiting(shard); }

 private:
  // What all the requests of a streak have in common.
  struct Traits {
    bool goes_straight;  // A cold request needs next to nothing from the stages behind the cache.
    bool may_repeat;
    bool track_varies;
    bool writes;
    bool is_slow;
  };

  Traits traits_of(const hot::Access& access) const {
    const command::Call& call = access.call;
    const command::Spec& spec = call.spec();
    const bool is_simple = access.via == hot::Via::kShared && !replicas_.is_in_use();
    return {
        is_simple && spec.goes_as_it_is() && (!spec.changes_keys() || spec.writes_only_its_keys()),
        is_simple && spec.keys.kind == command::KeySpec::Kind::kRange &&
            call.request().bytes.size() < command::kMaxCachedBytes,
        call.has_options_that_pick_track(), spec.changes_keys(), SlowLog::may_be_slow(call)};
  }
  // Sends a cold request by the stages' short cuts. Returns false if it had to go through them in
  // full after all.
  bool send_straight(Caller& caller, const hot::Access& access, std::string_view key, Traits traits,
                     Destination& to) {
    Request& request = requests_.start(caller, access, access.call.request().bytes.size(), false);
    if (!to.is_for_all_keys) upstream_.find_destination(key, access.lane, to);
    if ((traits.writes && !announce_.pass_usual(request, to.place)) ||
        !admit_.pass_usual(request, access.call, traits.is_slow, to.shard->id())) [[unlikely]] {
      run(Stage::kAnnounce, request);
      return false;
    }
    upstream_.send_straight(request, access, traits.writes, traits.is_slow, to);
    return true;
  }
  // For a call with several keys, or none.
  void serve_several_keys(Caller& caller, const command::Call& call);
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
