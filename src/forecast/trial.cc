#include "heatsink/forecast/trial.h"

#include "heatsink/resp/owned_request.h"

namespace heatsink::forecast {
namespace {

using Action = hot::Decision::Action;

// A capture shows no round trip, so this stands for one to a Redis nearby.
constexpr Micros kRoundTrip{100};
// All trials hash keys alike, and a capture always gives the same report.
constexpr uint64_t kSeed = 1;

}  // namespace

Trial::Trial(config::Config config, const command::Catalog& catalog,
             const routing::Topology& topology, Time now)
    : config_(std::move(config)),
      catalog_(catalog),
      topology_(topology),
      cache_(
          config_, kSeed, [](std::string_view /*key*/, int /*db*/) { return ""; },
          [](std::string_view /*key*/) { return std::nullopt; }, now),
      loads_(cache_.policies(), sampler_,
             [](const hot::Job& /*job*/, auto /*key*/) { return ""; }) {
  loads_.configure(config_);
  cache_.set_term_source([this](const hot::HotCommand& /*command*/, Time /*now*/) {
    return config_.tracking ? hot::Term() : hot::Term{Time(), Time()};
  });
  tick(now);
}

void Trial::tick(Time now) {
  cache_.advance(now);
  while (cache_.elect_some()) {
  }
  sampler_.next_slice();
  loads_.tick(now);
  for (const config::Words& words : config_.prewarm) {
    const resp::OwnedRequest owned(words);
    const resp::Request request = owned.get();
    const command::Spec* spec = catalog_.find(request.args);
    if (spec == nullptr) continue;
    const command::Call call(*spec, request);
    const resp::Lane lane(static_cast<int>(config_.redis_db));
    const hot::Access access{call, lane, ++ticket_, 0, hot::kNoTicket, hash_key(call.key(0))};
    if (const hot::Decision decision = cache_.prewarm(access, now);
        decision.action == Action::kFill) {
      fill(access, decision, now);
      ++own_commands_;
    }
  }
}

// As Meter does, for requests that all seem cheap.
void Trial::observe(const hot::Access& access, Time now) {
  const command::Call& call = access.call;
  const auto bytes = static_cast<float>(call.request().bytes.size());
  const int db = access.lane.db();
  loads_.add(
      {call.spec(), std::span(&call, 1), db, 0, access.key_hash}, 0,
      report::Load{.requests = 1} * sampler_.take(access.key_hash, hot::Sampler::kUnknownSender),
      false, anyone_, now);
  cache_.appraise(access, {1, std::min(bytes, 1024.0F)}, loads_.why_is_hot(call.key(0), db));
}

Trial::Verdict Trial::run(const command::Call& call, uint64_t key_hash, const Connection& from,
                          Time now) {
  hot::Access access{call, from.lane, ++ticket_, from.id, hot::kNoTicket, key_hash};
  if (from.watched || from.is_tracking) access.via = hot::Via::kPrivate;
  if (from.transaction) access.via = hot::Via::kTransaction;
  if (call.key_count() > 1 && call.spec().name == "mget" && access.via == hot::Via::kShared &&
      config_.split_mget && config_.auth != config::Auth::kBackend) {
    for (size_t i = 1; i < call.key_count() && !access.may_go_key_by_key; ++i)
      access.may_go_key_by_key = topology_.tag_of(call.key(i)) != topology_.tag_of(call.key(0));
  }
  if (sampler_.is_due(key_hash, hot::Sampler::kUnknownSender)) observe(access, now);
  const hot::Decision decision = cache_.look_up(access, now);
  if (decision.action == Action::kKeyByKey) return run_key_by_key(access, from, now);
  const Fate fate = carry_out(access, decision, from, now);
  if (fate == Fate::kSent && call.spec().changes_keys()) note_write(call, now);
  return {fate, decision.command != nullptr};
}

void Trial::note_write(const command::Call& call, Time now) {
  if (call.spec().may_change_any_key()) return cache_.invalidate_all(now);
  for (size_t i = 0; i < call.key_count(); ++i) cache_.invalidate(call.key(i), now);
}

Trial::Fate Trial::carry_out(const hot::Access& access, const hot::Decision& decision,
                             const Connection& from, Time now) {
  switch (decision.action) {
    case Action::kHit: return Fate::kSpared;
    case Action::kThrottle: return Fate::kThrottled;
    case Action::kHitAndRenew:
    case Action::kFill: fill(access, decision, now); return Fate::kSent;
    case Action::kShare:
      if (share(decision.command->id, access, from, now) == Fate::kSpared) return Fate::kSpared;
      if (const hot::Decision again = cache_.look_again(access, now); again.action == Action::kFill)
        fill(access, again, now);
      return Fate::kSent;
    default: return Fate::kSent;
  }
}

// A read shares a request only if its client has nothing else in flight.
Trial::Fate Trial::share(uint64_t series, const hot::Access& access, const Connection& from,
                         Time now) {
  if (now - from.last_seen < kRoundTrip && from.last_key_hash != access.key_hash)
    return Fate::kSent;
  Time& round = rounds_[series % rounds_.size()];
  if (now - round < kRoundTrip) return Fate::kSpared;
  round = now;
  return Fate::kSent;
}

void Trial::fill(const hot::Access& access, const hot::Decision& decision, Time now) {
  if (decision.command->policy.coherent) own_commands_ += 2 * decision.command->keys.size();
  hot::Flight flight;
  cache_.launch(decision, access, flight, now);
  cache_.land(flight, {"$1\r\n?\r\n"}, now);
}

// An MGET is spared only if each of its keys is.
Trial::Verdict Trial::run_key_by_key(const hot::Access& access, const Connection& from, Time now) {
  const command::Call& call = access.call;
  const auto hot_keys = cache_.find_hot_keys(access, now).value_or(PoolVector<uint32_t>());
  const bool are_all_hot = hot_keys.size() == call.key_count();
  bool is_spared = are_all_hot;
  for (const uint32_t key : hot_keys) {
    const resp::OwnedRequest owned(std::array{call.request().args[0], call.key(key)});
    const resp::Request request = owned.get();
    const command::Call one(call.spec(), request);
    hot::Access part = access.part(one, hash_key(call.key(key)));
    part.is_mget_key = true;
    if (are_all_hot) {
      is_spared &= carry_out(part, cache_.look_up(part, now), from, now) == Fate::kSpared;
    } else {
      cache_.count_with_others(part, false, now);
    }
  }
  if (is_spared) return {Fate::kSpared};
  if (!cache_.allow(access, now)) return {Fate::kThrottled};
  return {hot_keys.empty() || are_all_hot ? Fate::kSent : share(0, access, from, now)};
}

}  // namespace heatsink::forecast
