#include "heatsink/forecast/trial.h"

#include "heatsink/resp/owned_request.h"

namespace heatsink::forecast {
namespace {

using Action = hot::Decision::Action;

// A capture shows no round trip, so this stands for one to a Redis nearby.
constexpr Micros kRoundTrip{100};
// All trials hash keys alike, and a capture always gives the same report.
constexpr uint64_t kSeed = 1;
constexpr uint64_t kMergedMgets = 1;  // The series that merged MGETs use.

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
  cache_.set_term_source([this](const hot::HotCommand& command, Time /*now*/) {
    const uint64_t key_hash = command.key_hashes.front();
    const bool is_unsure =
        !config_.tracking || hashes_with_field_ttls_[key_hash % kSlots] == key_hash;
    return command.policy.coherent && is_unsure ? hot::Term{Time(), Time()} : hot::Term();
  });
  tick(now);
}

void Trial::tick(Time now) {
  end_pipeline(now);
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
      end_pipeline(now);
    }
  }
}

// Counts the request by key, as Meter does. A capture has no timings, so every request is taken to
// be cheap.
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
  sent_after_all_ += std::exchange(pipeline_.has_merged_mget, false) ? 1 : 0;
  hot::Access access{call, from.lane, ++ticket_, from.id, pipeline_.first, key_hash};
  access.not_before = pipeline_.last_script;
  access.is_lone = from.lines_since_pipeline > 1;
  if (from.watched || from.is_tracking) access.via = hot::Via::kPrivate;
  if (from.transaction) access.via = hot::Via::kTransaction;
  if (call.key_count() > 1 && call.spec().name == "mget" && access.via == hot::Via::kShared &&
      config_.split_mget && config_.auth != config::Auth::kBackend) {
    for (size_t i = 1; i < call.key_count() && !access.may_go_key_by_key; ++i)
      access.may_go_key_by_key = topology_.tag_of(call.key(i)) != topology_.tag_of(call.key(0));
  }
  if (sampler_.is_due(key_hash, hot::Sampler::kUnknownSender)) observe(access, now);
  hot::Decision decision = cache_.look_up(access, now);
  if (decision.action == Action::kWait) {
    end_pipeline(now);
    access.oldest_unanswered = hot::kNoTicket;
    access.not_before = 0;
    decision = cache_.look_up(access, now);
  }
  const bool is_hot = decision.command != nullptr;
  if (decision.action == Action::kKeyByKey) return run_key_by_key(access, now);
  const Fate fate = carry_out(access, decision, now);
  if (fate != Fate::kSent) return {fate, is_hot};
  if (decision.action != Action::kHitAndRenew)
    pipeline_.first = std::min(pipeline_.first, access.ticket);
  if (decision.action != Action::kShare) pipeline_.series = 0;
  if (call.spec().changes_keys()) note_write(call, now);
  if (call.spec().changes_keys() && call.spec().has(command::kRunsCode))
    pipeline_.last_script = access.ticket;
  return {fate, is_hot};
}

void Trial::end_pipeline(Time now) {
  for (; !fills_.empty(); fills_.pop_front())
    cache_.land(fills_.front().flight, {fills_.front().is_missing ? "_\r\n" : "$1\r\n?\r\n"}, now);
  pipeline_ = {};
}

void Trial::note_write(const command::Call& call, Time now) {
  if (call.spec().may_change_any_key()) return cache_.invalidate_all(now);
  const std::string_view name = call.spec().name;
  const bool deletes = name == "del" || name == "unlink";
  const bool expires_fields =
      name.starts_with('h') &&
      (name.ends_with("ex") || name.find("expire") != std::string_view::npos);
  for (size_t i = 0; i < call.key_count(); ++i) {
    const uint64_t key_hash = hash_key(call.key(i));
    cache_.invalidate(key_hash, now);
    if (uint64_t& deleted = deleted_keys_[key_hash % kSlots]; deletes || deleted == key_hash)
      deleted = deletes ? key_hash : 0;
    if (expires_fields) hashes_with_field_ttls_[key_hash % kSlots] = key_hash;
  }
}

Trial::Fate Trial::carry_out(const hot::Access& access, const hot::Decision& decision, Time now) {
  switch (decision.action) {
    case Action::kHit:
    case Action::kJoin: return Fate::kSpared;
    case Action::kThrottle: return Fate::kThrottled;
    case Action::kHitAndRenew:
    case Action::kFill: fill(access, decision, now); return Fate::kSent;
    case Action::kShare:
      if (share(decision.command->id, access, now) == Fate::kSpared) return Fate::kSpared;
      if (const hot::Decision again = cache_.look_again(access, now); again.action == Action::kFill)
        fill(access, again, now);
      return Fate::kSent;
    default: return Fate::kSent;
  }
}

// A read shares a request only if its client has nothing else in flight. A client whose last read
// was in one of the two latest rounds wouldn't have had that reply yet, so its next read needs a
// new round.
Trial::Fate Trial::share(uint64_t series, const hot::Access& access, Time now) {
  if (pipeline_.first != hot::kNoTicket) {
    if (pipeline_.series != series) pipeline_.series = 0;
    return pipeline_.series == series ? Fate::kSpared : Fate::kSent;
  }
  pipeline_.first = access.ticket;
  pipeline_.series = series;
  auto& [began, round, round_before] = series_[series % kSlots];
  uint64_t& own = last_round_of_client_[access.client_id % kSlots];
  const bool joins = now - began < kRoundTrip && own != round && (own != round_before || own == 0);
  if (!joins) {
    began = now;
    round_before = std::exchange(round, ++rounds_);
  }
  own = round;
  return joins ? Fate::kSpared : Fate::kSent;
}

void Trial::fill(const hot::Access& access, const hot::Decision& decision, Time now) {
  if (decision.command->policy.coherent) own_commands_ += 2 * decision.command->keys.size();
  fills_.push_back({{}, deleted_keys_[access.key_hash % kSlots] == access.key_hash});
  cache_.launch(decision, access, fills_.back().flight, now);
}

// An MGET is spared only if each of its keys is.
Trial::Verdict Trial::run_key_by_key(const hot::Access& access, Time now) {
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
      is_spared &= carry_out(part, cache_.look_up(part, now), now) == Fate::kSpared;
    } else {
      cache_.count_with_others(part, false, now);
    }
  }
  if (is_spared) return {Fate::kSpared};
  if (!cache_.allow(access, now)) return {Fate::kThrottled};
  pipeline_.has_merged_mget = !hot_keys.empty() && !are_all_hot &&
                              pipeline_.first == hot::kNoTicket &&
                              share(kMergedMgets, access, now) == Fate::kSpared;
  pipeline_.first = std::min(pipeline_.first, access.ticket);
  pipeline_.series = 0;
  return {pipeline_.has_merged_mget ? Fate::kSpared : Fate::kSent};
}

}  // namespace heatsink::forecast
