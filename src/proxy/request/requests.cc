#include "heatsink/proxy/request/requests.h"

#include "heatsink/command/catalog.h"
#include "heatsink/report/shown.h"

namespace heatsink::proxy {
namespace {

using Outcome = Request::Outcome;

constexpr size_t kThrottledKeyBytes = 200;

// Whether the error is about the shard, and not about the request.
bool is_outage(const resp::Reply& error) {
  return error.unanswered || resp::is_passing_refusal(error.bytes) ||
         error.bytes.starts_with("-CLUSTERDOWN ") || error.bytes.starts_with("-NOAUTH ");
}

}  // namespace

Requests::Requests(const config::Config& settings, Backends& servers, TurnClock& turn_clock,
                   std::function<void(Time)> ring_at, report::ProxyCounters& totals, uint64_t seed)
    : config(settings),
      backends(servers),
      clock(turn_clock),
      counters(totals),
      cache(
          config, seed,
          [this](std::string_view key, int db) {
            return backends.name_of(backends.shard_of(key, db));
          },
          [this](std::string_view key) { return backends.topology.group_of(key); }, clock.now()),
      slow_log(backends, clock),
      meter(config, cache.policies(), backends, slow_log, clock, counters, seed),
      leases(cache, backends, clock, std::move(ring_at), counters) {}

Request& Requests::start_own(const command::Call& call, const resp::Lane& lane) {
  const uint64_t key_hash = cache.hash_key(call.key(0));
  return start_part({call, lane, take_ticket(), 0, hot::kNoTicket, key_hash});
}

routing::ShardId Requests::shard_of(const Request& request) const {
  return request.bundle() != nullptr ? request.bundle()->shard()
                                     : backends.shard_of(request.call(), request.access.lane);
}

[[gnu::noinline]] void Requests::observe(Request& request) {
  const bool is_alone =
      request.caller != nullptr && request.access.oldest_unanswered == hot::kNoTicket;
  request.more().seen = meter.observe(request.job(shard_of(request)), request.caller, is_alone);
}

[[gnu::noinline]] void Requests::count(Request& request, bool sent) {
  Observation& seen = *request.seen();
  meter.count(seen, request.job(), sent, *request.caller);
  if (request.call().may_take_any_time()) request.extras->seen.reset();  // It can't be measured.
}

void Requests::note_throttled(const command::Call& call) {
  ++counters.throttled;
  last_throttled_.assign(command::shown_name(call.spec()));
  if (call.key_count() > 0) last_throttled_ += ' ' + report::shown(call.key(0), kThrottledKeyBytes);
}

[[gnu::noinline]] void Requests::throttle(Request& request, const command::Call& call) {
  note_throttled(call);
  request.outcome = Outcome::kThrottled;
  request.more();
  finish(request, {kThrottled});
}

// A split MGET's keys are no longer known here, so its misses aren't counted.
[[gnu::noinline]] void Requests::note_if_miss(const Request& request, const resp::Reply& reply) {
  if (request.spec.only_reads() && request.spec.keys.kind == command::KeySpec::Kind::kRange &&
      (!request.spec.splits() || reply.bytes[0] == ':') && request.client_is_there() &&
      command::looks_missing(request.spec, reply.bytes))
    cache.stampedes().on_miss(request.access.key_hash, request.spec, clock.now());
}

[[gnu::noinline]] void Requests::finish_unusual(Request& request, const resp::Reply& received) {
  note_answered(request, received);
  if (request.departure || SlowLog::is_large(received)) slow_log.on_reply(request, received);
  if (request.hot_command == 0 && request.stage() == Stage::kUpstream && request.spec.only_reads())
    cache.on_cold_reply(request.access.ticket, request.access.key_hash, request.track, clock.now());
  if (request.may_be_stale && resp::is_error(received.bytes)) request.more();
  if (!request.extras) {
    show_cache(request, received);
    count_hot(request.hot_command, request, received);
    note_if_miss(request, received);
    return acknowledge(request, received, received);
  }
  const std::shared_ptr<Request::Extras> extras = request.extras;
  cache.end_write(extras->written);
  if (extras->seen && extras->seen->is_sent) meter.on_reply(*extras->seen, received);

  // A reply that several requests will get is copied once.
  SharedBytes bytes = extras->fill || !extras->riders.empty() ? received.keep() : SharedBytes();
  resp::Reply reply = bytes ? resp::Reply{bytes.view(), &bytes, received.unanswered} : received;
  if (extras->fill) extras->fill->land(reply);
  if (SharedBytes stale = stale_in_place_of(reply, request))
    reply = resp::Reply::of(bytes = std::move(stale));
  show_cache(request, received);
  if (request.outcome != Outcome::kGivenUp) count_reply(request, reply);
  if (extras->bundle && request.client_is_there())
    reply = resp::Reply::of(bytes = extras->bundle->conclude(reply));

  if (extras->then) std::move(*extras->then).answer(reply);
  if (on_written && !resp::is_error(reply.bytes)) tell_of_written_keys(request, reply);
  if (!extras->inspector || !request.client_is_there() || !extras->inspector(request, reply)) {
    note_if_miss(request, reply);
    acknowledge(request, reply, received);
  }
  extras->riders.answer_all(reply);
}

[[gnu::noinline]] void Requests::claim_keys(Request& request) {
  hot::WrittenKeys keys;
  for (const command::Call& call : request.calls()) {
    keys.writes_to_all += call.spec().may_change_any_key() ? 1 : 0;
    for (size_t i = 0; i < call.key_count() && call.spec().changes_keys(); ++i)
      keys.hashes.push_back(cache.hash_key(call.key(i)));
  }
  if (keys.writes_to_all == 0 && keys.hashes.empty()) return;
  Request::Extras& extras = request.more();
  extras.claim = std::make_unique<Leases::Claim>(
      leases, std::move(keys),
      request.is_simple_write() ? PoolVector<routing::Place>{request.place} : extras.places);
}

// Gives the client its reply, once no other instance can hide what the request has written.
void Requests::acknowledge(Request& request, const resp::Reply& reply,
                           const resp::Reply& received) {
  if (request.writes_its_key ? leases.is_clear(request.place, request.access.key_hash)
                             : !request.extras || request.extras->places.empty() ||
                                   leases.is_clear(request.extras->places))
    return request.PendingReply::complete(reply);
  Request::Extras& extras = request.more();
  std::unique_ptr<Leases::Claim>& claim = extras.claim;
  if (request.writes_its_key) {
    extras.written.hashes = {request.access.key_hash};
    extras.places = {request.place};
  }
  if (!claim) claim = std::make_unique<Leases::Claim>(leases, extras.written, extras.places);
  // Any other error may come from a script that has written something.
  const bool has_failed = request.stage() != Stage::kUpstream ||
                          (resp::is_error(received.bytes) && is_outage(received));
  if (has_failed || leases.may_take(Leases::Step::kAcknowledge, *claim)) {
    claim.reset();
    return request.PendingReply::complete(reply);
  }
  leases.wait(Leases::Step::kAcknowledge, *claim, [&request, bytes = reply.keep()] {
    request.extras->claim.reset();
    request.PendingReply::complete(resp::Reply::of(bytes));
  });
}

void Requests::tell_of_written_keys(const Request& request, const resp::Reply& reply) const {
  if (request.writes_its_key) on_written(request, request.access.key_hash, reply);
  for (const uint64_t key_hash : request.extras->written.hashes)
    on_written(request, key_hash, reply);
}

SharedBytes Requests::stale_in_place_of(const resp::Reply& reply, const Request& request) {
  const Fill* fill = request.extras->fill.get();
  if (!resp::is_error(reply.bytes) || (fill == nullptr && !request.may_be_stale)) return {};
  return cache.on_error(fill != nullptr ? fill->command_id : request.hot_command, request.protocol,
                        reply, clock.now());
}

void Requests::show_cache(const Request& request, const resp::Reply& reply) {
  const uint64_t command = request.extras && request.extras->fill ? request.extras->fill->command_id
                                                                  : request.hot_command;
  if (command != 0 && request.stage() == Stage::kUpstream && !resp::is_error(reply.bytes))
    cache.on_reply(command, request.protocol, request.track, reply.bytes, clock.now());
}

void Requests::count_reply(const Request& request, const resp::Reply& reply) {
  const Request::Extras& extras = *request.extras;
  if (extras.seen && extras.seen->is_counted) count_observed(request, *extras.seen, reply);
  if (request.outcome == Outcome::kThrottled)
    return cache.count(request.hot_command, hot::Outcome::kThrottled);
  const bool is_hit = request.outcome == Outcome::kHit;
  if (extras.sampled_command != 0)
    cache.on_sample(extras.sampled_command,
                    is_hit ? Duration::zero() : Clock::now() - extras.sampled_at,
                    reply.bytes.size());
  if (!resp::is_error(reply.bytes)) {
    counters.hits += extras.hits;
    counters.mget_key_hits += extras.mget_key_hits;
  }
  count_hot(request.hot_command, request, reply);
  for (size_t i = 0; i < extras.hot_commands.size(); ++i) {
    if (!extras.bundle) {
      count_hot(extras.hot_commands[i], request, reply);
    } else if (const SharedBytes& own = extras.bundle->replies[i]) {
      count_hot(extras.hot_commands[i], request, {own.view(), &own, reply.unanswered});
    }
  }
}

void Requests::count_observed(const Request& request, Observation& seen, const resp::Reply& reply) {
  latencies_[request.spec.counter].add(clock.now() - seen.since, seen.stands_for);
  meter.count_reply(seen, reply.bytes.size());
  if (!resp::is_error(reply.bytes)) return;
  if (is_outage(reply) || request.outcome == Outcome::kThrottled) meter.refund(seen);
  const report::Fates fates = request.outcome == Outcome::kThrottled
                                  ? report::Fates{.throttled = 1}
                                  : report::Fates{.errors = 1, .lost = is_outage(reply) ? 1.0 : 0};
  meter.loads().add_fates(seen.records, fates * seen.stands_for);
}

void Requests::count_hot(uint64_t command, const Request& request, const resp::Reply& reply) {
  if (command == 0) return;
  const uint32_t spared = request.extras ? request.extras->spared : 0;
  if (!resp::is_error(reply.bytes)) {
    if (spared > 0) cache.count(command, hot::Outcome::kHit, spared);
    return;
  }
  const uint32_t reads = request.extras ? request.extras->reads : 1;
  cache.count(command, hot::Outcome::kError, reads);
  if (is_outage(reply)) cache.count(command, hot::Outcome::kLost, reads);
}

}  // namespace heatsink::proxy
