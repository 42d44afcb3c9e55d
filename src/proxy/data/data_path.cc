#include "heatsink/proxy/data/data_path.h"

namespace heatsink::proxy {

DataPath::DataPath(const config::Config& config, Backends& backends, TurnClock& clock,
                   const std::function<void(Time)>& ring_at, report::ProxyCounters& counters,
                   uint64_t seed)
    : scheduler_(clock, ring_at),
      requests_(config, backends, clock, ring_at, counters, seed),
      replicas_(config, backends, scheduler_),
      order_(requests_, replicas_,
             [this](Request& request) { return combine_.may_follow(request); }),
      cache_(requests_,
             {[this](const Request& request) { return admit_.would_queue(request); },
              [this](const Request& request) { return combine_.may_share(request); }},
             [this](Request& request) { run(Stage::kCombine, request); }),
      combine_(requests_, ring_at, [this](Request& request) { run(Stage::kAdmit, request); }),
      announce_(requests_, [this](Request& request) { run(Stage::kAdmit, request); }),
      admit_(requests_, scheduler_, replicas_,
             [this](Request& request) { run(Stage::kUpstream, request); }) {
  requests_.meter.cost_of_quick = [this](routing::ShardId shard, uint64_t client) {
    const Habits* habits = scheduler_.window_of(shard).habits_of(client);
    return habits != nullptr && habits->knows(0, false) ? std::optional(habits->costs(0)[0])
                                                        : std::nullopt;
  };
}

[[gnu::noinline, gnu::flatten]] void DataPath::run(Stage from, Request& request) {
  if (from <= Stage::kOrder && !order_.pass(request)) return;
  if (from <= Stage::kCache && !cache_.pass(request)) return;
  if (from <= Stage::kCombine && !combine_.pass(request)) return;
  if (from <= Stage::kAnnounce && !announce_.pass(request)) return;
  if (from <= Stage::kAdmit && !admit_.pass(request)) return;
  upstream_.send(request);
  admit_.on_sent();
}

[[gnu::noinline, gnu::flatten]] void DataPath::go_on_from_look_up(Caller& caller,
                                                                  const hot::Access& access,
                                                                  hot::Decision decision) {
  Request& request = requests_.start(caller, access, access.call.request().bytes.size());
  request.decision = decision;
  if (cache_.follow_decision(request)) run(Stage::kCombine, request);
}

[[gnu::noinline, gnu::flatten]] void DataPath::serve_unusual(Caller& caller,
                                                             const hot::Access& access,
                                                             bool is_observed) {
  Request& request = requests_.start(caller, access, access.call.request().bytes.size());
  if (is_observed) requests_.observe(request);
  run(is_observed ? Stage::kCache : Stage::kOrder, request);
}

[[gnu::noinline]] void DataPath::serve_several_keys(Caller& caller, const command::Call& call) {
  const uint64_t key_hash = call.key_count() > 0 ? cache().hash_key(call.key(0)) : 0;
  serve_unusual(caller, requests_.access_of(caller, call, key_hash), false);
}

void DataPath::serve(Caller& caller, const command::Call& exec, std::unique_ptr<Bundle> bundle,
                     size_t bytes) {
  const auto keyed = std::ranges::find_if(bundle->calls, &command::Call::key_count);
  const uint64_t key_hash = keyed != bundle->calls.end() ? cache().hash_key(keyed->key(0)) : 0;
  Request& request = requests_.start(caller, requests_.access_of(caller, exec, key_hash), bytes);
  request.more().bundle = std::move(bundle);
  run(Stage::kOrder, request);
}

[[gnu::noinline]] void DataPath::serve_with_extras(Caller& caller, const command::Call& call,
                                                   const std::function<void(Request&)>& prepare) {
  const hot::Access access = requests_.access_of(caller, call, cache().hash_key(call.key(0)));
  Request& request = requests_.start(caller, access, call.request().bytes.size());
  request.more();
  prepare(request);
  run(Stage::kOrder, request);
}

void DataPath::ask(const command::Call& call, const resp::Lane& lane, backend::Completion done) {
  Request& request = requests_.start_own(call, lane);
  request.access.may_wait = false;
  request.more().then.emplace(std::move(done));
  run(Stage::kAdmit, request);
}

void DataPath::resume(Request& request) {
  const std::shared_ptr<Request::KeptCall> call = request.extras->kept;
  request.go_on();
  run(request.stage(), request);
}

void DataPath::prewarm(const command::Call& call, const resp::Lane& lane) {
  Request& request = requests_.start_own(call, lane);
  request.decision = cache().prewarm(request.access, requests_.clock.now());
  if (request.decision.action != hot::Decision::Action::kFill) return request.complete({resp::kOk});
  run(Stage::kAdmit, request);
}

void DataPath::on_alarm() {
  requests_.leases.on_alarm();
  combine_.send_due();
  admit_.send_due();
}

void DataPath::configure() {
  cache().configure(requests_.config);
  loads().configure(requests_.config);
  replicas_.configure(requests_.config);
  order_.review();
}

void DataPath::tick() {
  requests_.slow_log.tick();
  requests_.meter.tick(admit_.tick());
}

void DataPath::on_break() {
  cache().invalidate_all(requests_.clock.now());
  last_break_ = requests_.take_ticket();
}

}  // namespace heatsink::proxy
