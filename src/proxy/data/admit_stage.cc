#include "heatsink/proxy/data/admit_stage.h"

#include "heatsink/routing/topology/replica.h"

namespace heatsink::proxy {
namespace {

using Admission = Window::Admission;

// A connection that has owed a reply for this long would only make another request wait there.
constexpr Millis kBlockedAfter{10};
// After this many health checks without a queue, the last three round trips are free of one.
constexpr int kChecksToRenewRoundTrip = 4;

bool is_slow(const Request& request) {
  return request.bundle() != nullptr || SlowLog::may_be_slow(request.call());
}

// A sender is a user and a client name, or a host. What heatsink sends for several clients has no
// sender.
uint64_t sender_of(const Request& request) {
  if (request.caller == nullptr) return 0;
  return request.caller->has_hung_up() ? FairQueue::kLeavers : request.caller->sender().id;
}

}  // namespace

struct AdmitStage::Turn final : Request::Place, FairQueue::Waiter {
  Turn(Requests& all, Request& waiting, routing::ShardId at)
      : requests(all), request(waiting), shard(at) {}

  bool has_hung_up() const override {
    return request.caller != nullptr && request.caller->has_hung_up();
  }
  bool is_blocked() const override {
    // A private connection is taken to fare as the shared one that it stands in for.
    const resp::Lane& lane = request.access.lane;
    return requests.backends.silent_since(
               shard, request.links() != nullptr ? lane.on(request.need()) : lane) <
           requests.clock.now() - kBlockedAfter;
  }

  Requests& requests;
  Request& request;
  routing::ShardId shard;
};

AdmitStage::~AdmitStage() {
  for (Window* window : scheduler_.busy_windows()) {
    window->let_all_through();
    while (FairQueue::Waiter* waiter = window->next()) {
      Request& request = static_cast<Turn*>(waiter)->request;
      request.go_on();
      request.give_up();
    }
  }
}

routing::ShardId AdmitStage::choose_server(Request& request) {
  // A reply that the cache or other clients will get too is read from the primary.
  if (replicas_.is_in_use() && request.caller != nullptr &&
      request.decision.action == hot::Decision::Action::kForward &&
      !(request.extras && request.extras->needs_primary)) {
    const auto replica = replicas_.choose(request.access, request.caller->trail.last_write,
                                          request.extras ? request.extras->replica : std::nullopt);
    if (replica || request.extras) request.more().replica = replica;
  }
  const routing::ShardId server = request.extras && request.extras->replica
                                      ? *request.extras->replica
                                      : requests_.shard_of(request);
  if (request.seen() != nullptr) request.seen()->shard = server;
  return server;
}

bool AdmitStage::is_exempt(const Request& request) const {
  return !requests_.config.slow_lane || request.call().may_take_any_time();
}

// Each command that heatsink sends by itself counts as one client.
uint64_t AdmitStage::client_of(const Request& request) const {
  return request.access.client_id != 0 ? request.access.client_id
                                       : requests_.cache.identify(request.access);
}

Demand AdmitStage::demand_of(const Request& request, const Window& window) const {
  Demand demand{client_of(request)};
  const size_t bytes = request.size();
  const Habits* habits = window.is_calm() ? nullptr : window.habits_of(demand.client);
  if (!window.is_calm()) demand.kind = request.job(routing::ShardId()).kind();
  if (habits != nullptr) {
    demand.each = habits->costs(demand.kind);
    demand.reply_bytes = habits->reply_bytes(is_slow(request));
  }
  demand.first = demand.each[is_slow(request)] + time_to_move(bytes);
  const bool is_known = habits != nullptr && habits->knows(demand.kind, is_slow(request));
  demand.is_guess = !is_known && (is_slow(request) || request.call().key_count() > 1);

  // What is known of this very key counts for most, then its client's habits, and then its kind.
  if (request.is_costly()) {
    const hot::Forecast& forecast = request.seen()->forecast;
    if (forecast.is_costly_on_its_key || !is_known) {
      demand.first = std::max<Duration>(demand.first, forecast.turn);
      demand.reply_bytes = std::max(demand.reply_bytes, static_cast<size_t>(forecast.bytes));
    }
  }
  if (!window.is_calm() || !window.has_room(demand.first)) demand.sender = sender_of(request);
  if (request.caller != nullptr) {
    demand.is_multiplexed = request.caller->trail.multiplexes > 0;
    const size_t input = demand.client == taking_from_ ? input_bytes_ : 0;
    demand.requests =
        std::max(request.caller->replies().size(), input / std::max<size_t>(bytes, 1));
  }
  return demand;
}

[[gnu::noinline, gnu::flatten]] Run* AdmitStage::open_if_calm(const Request& request,
                                                              routing::ShardId shard) {
  constexpr size_t kSmallRequestBytes = 16 << 10;
  const size_t bytes = request.call().request().bytes.size();
  if (!requests_.config.slow_lane || request.access.client_id != taking_from_ ||
      bytes > kSmallRequestBytes)
    return nullptr;
  Window& window = scheduler_.window_of(shard);
  const Demand demand{.client = taking_from_,
                      .first = Habits::kUsualCost[0],
                      .requests = std::max(request.caller->replies().size(), input_bytes_ / bytes),
                      .is_guess = is_slow(request)};
  if (!window.is_calm() || !window.has_room(demand.first)) return nullptr;
  Run& run = window.open(demand, window.admit(demand));
  open_runs_.add(run);
  return &run;
}

bool AdmitStage::would_queue(const Request& request) {
  return requests_.config.slow_lane &&
         !scheduler_.window_of(request.seen()->shard).has_room(request.seen()->forecast.turn);
}

[[gnu::noinline, gnu::flatten]] bool AdmitStage::pass(Request& request) {
  request.enter(Stage::kAdmit);
  const routing::ShardId server = choose_server(request);
  if (is_exempt(request)) [[unlikely]] {
    open_runs_.close_all();
    return true;
  }
  if (Run* run = open_runs_.find(server)) {
    const size_t bytes = request.size();
    const Duration cost =
        request.is_costly() ? request.seen()->forecast.turn : run->cost_of(is_slow(request), bytes);
    if (run->client() == request.access.client_id && run->has_room_for(cost)) {
      run->add(is_slow(request), bytes, cost);
      request.run = run;
      return true;
    }
    open_runs_.close(*run);
  }

  Window& window = scheduler_.window_of(server);
  const Demand demand = demand_of(request, window);
  Admission admission = window.admit(demand);
  // A cheap fill never waits, since it spares Redis more than it costs.
  const bool may_wait =
      request.access.may_wait &&
      (request.decision.action != hot::Decision::Action::kFill || request.is_costly());
  if (admission == Admission::kWait && !may_wait) admission = Admission::kLight;
  if (admission != Admission::kWait) {
    open_run(request, window, demand, admission);
    return true;
  }
  ++requests_.counters.slow_lane_waits;
  // Claim its keys, since another instance may take a lease on one while the request waits.
  requests_.claim_keys(request);
  auto turn = std::make_unique<Turn>(requests_, request, server);
  window.enqueue(*turn, demand);
  request.wait(std::move(turn));
  return false;
}

void AdmitStage::open_run(Request& request, Window& window, const Demand& demand,
                          Admission admission) {
  has_lone_run_ = demand.client != taking_from_;
  if (has_lone_run_) open_runs_.close_all();
  Run& run = window.open(demand, admission);
  open_runs_.add(run);
  if (window.wants_timing(run, demand)) open_runs_.time(run, request.access.lane, request.links());
  run.add(is_slow(request), request.size(), demand.first);
  request.run = &run;
}

void AdmitStage::send_due() {
  for (Window* window : scheduler_.busy_windows()) {
    while (FairQueue::Waiter* waiter = window->next())
      give_turn(static_cast<Turn*>(waiter)->request);
  }
}

void AdmitStage::give_turn(Request& request) {
  Caller* caller = request.caller;
  request.go_on();
  // While it waited, servers may have come and gone, and more may be known of what it costs.
  if (!replicas_.is_in_use()) request.extras->replica.reset();
  const routing::ShardId server = choose_server(request);
  if (request.seen() != nullptr) requests_.meter.refresh(*request.seen(), request.job());

  if (caller != nullptr) begin_input(*caller, caller->unused_input());
  if (!is_exempt(request)) {
    Window& window = scheduler_.window_of(server);
    open_run(request, window, demand_of(request, window), Admission::kTurn);
  }
  next_(request);
  if (caller != nullptr) caller->take_more_input();
  end_input();
}

routing::ShardIds AdmitStage::tick() {
  routing::ShardIds servers;
  for (const routing::Shard& shard : requests_.backends.topology.shards()) {
    servers.insert(shard.id());
    tick(shard.id(), shard.primary(), true);
    for (routing::Replica* replica : shard.replicas()) {
      servers.insert(replica->id());
      tick(replica->id(), replica->server(), replica->is_usable());
    }
  }
  scheduler_.tick(servers);
  return servers;
}

void AdmitStage::tick(routing::ShardId id, backend::Server& server, bool is_usable) {
  Window& window = scheduler_.window_of(id);
  // A round trip that grew with the queue would let the queue grow further.
  if (requests_.clock.now() - window.last_contended() >
      kChecksToRenewRoundTrip * server.target().health_check_period)
    server.renew_round_trip();
  window.tick(server.round_trip(), server.timeout());
  if (!is_usable || !requests_.config.slow_lane) window.let_all_through();
}

}  // namespace heatsink::proxy
