#include "heatsink/hot/hot_cache.h"

#include "heatsink/base/guard.h"
#include "heatsink/report/shown.h"

namespace heatsink::hot {
namespace {

constexpr size_t kFewestCandidates = 1024;
// hks_map drops half of its candidates when it is full, and the cached commands must stay well
// clear of that.
constexpr size_t kCandidatesPerEntry = 4;

[[gnu::noinline]] uint64_t fleet_id_of(const Access& access) {
  const command::Call& call = access.call;
  uint64_t kind = hash_bytes(call.spec().name, static_cast<uint64_t>(access.lane.db()));
  if (access.lane.login()) kind = hash_bytes(access.lane.login()->user, kind);
  return call.is_cacheable() ? hash_bytes(call.request().encoded_arguments(), kind)
                             : hash_bytes(call.key(0), ~kind);
}

void share_min_qps(const Candidate& candidate) {
  HotCommand& command = *candidate.hot;
  command.min_qps_here =
      command.policy.min_qps - std::min(command.policy.min_qps, candidate.elsewhere);
  command.reason = report::Reason::kRate;
  if (candidate.min_qps_by_cost == 0 || candidate.min_qps_by_cost >= command.min_qps_here) return;
  command.min_qps_here = candidate.min_qps_by_cost;
  command.reason = candidate.reason_by_cost;
}

}  // namespace

HotCache::HotCache(const config::Config& config, uint64_t seed, Locate locate, GroupOf group_of,
                   Time now)
    : seed_(seed),
      locate_(std::move(locate)),
      group_of_(std::move(group_of)),
      limiter_(policies_, seed),
      hks_map_([this](Candidate& candidate) { demote(candidate); }),
      hkc_map_(counters_, limiter_),
      hk_record_map_(seed, now),
      election_(hks_map_, hkc_map_, [this](Candidate& candidate) { demote(candidate); }),
      stampedes_([this](std::string_view key, int db, const command::Spec& read) {
        report::Label label = report::label_of_key(key, db, locate_(key, db));
        label.command = command::shown_name(read);
        label.rule = policies_.number_of_rule(key, db, read.name);
        return label;
      }),
      slice_end_(now + kSliceLength) {
  configure(config);
}

void HotCache::configure(const config::Config& config) {
  hkc_map_.set_limits(config.cache_count, config.cache_bytes);
  // New limits hold at once, and choosing which commands to keep would take a whole election.
  if (Policies policies(config);
      policies != policies_ || !hkc_map_.fits(counters_.entries, counters_.bytes)) {
    policies_ = std::move(policies);
    demote_all();
  }
  in_fleet_ = !config.fleet_redis.empty();
  may_share_ = config.cache_count > 0;
  may_share_cold_ = may_share_ && !config.reads_from_replicas();  // Sharing needs the primary.
  if (!in_fleet_) set_requests_elsewhere([](uint64_t /*fleet_id*/) { return 0; });
  hks_map_.configure(std::max(kFewestCandidates, kCandidatesPerEntry * config.cache_count),
                     policies_.default_min_qps(), policies_.lowest_min_qps(), in_fleet_);
  hk_record_map_.configure(config, hks_map_.capacity());
  election_.restart();
}

// A cacheable command is told apart by all its arguments, any other by its first key.
HotCache::Naming HotCache::naming_of(const Access& access) const {
  const bool cacheable = access.call.is_cacheable();
  return {id_of(access.call.spec(), access.lane, cacheable, 0), ~seed_,
          cacheable && access.call.request().args.size() > 2};
}

void HotCache::appraise(const Access& access, RequestCost cost,
                        std::optional<report::Reason> key_is_hot) {
  using enum report::Reason;
  const uint64_t id = identify(access);
  Candidate* candidate = hks_map_.find(id);
  if (candidate == nullptr) {
    const bool may_be_hot = (key_is_hot && access.call.is_cacheable()) || cost.is_costly();
    if (!may_be_hot || std::exchange(appraised_[id % appraised_.size()], id) != id) return;
    candidate = &hks_map_.find_or_add(id);
  }

  const Policy policy =
      candidate->hot ? candidate->hot->policy : policies_.of(access.call, access.lane.db());
  std::pair<double, report::Reason> lowest =
      std::min(std::pair(policy.thresholds.micros_per_second / std::max(cost.micros, 0.01F), kTime),
               std::pair(policy.thresholds.bytes_per_second / std::max(cost.bytes, 1.0F), kBytes));
  if (key_is_hot && access.call.is_cacheable() && lowest.first > candidate->total &&
      policy.min_qps > candidate->total) {
    // The command is cached for its key's sake, so it needs only twice the rate at which caching
    // pays, and more than a few requests.
    const double pays =
        2 * break_even_qps(policy, fill_cost(policy, access.call.key_count(), cost.micros));
    lowest = std::min(lowest, {std::max(pays, 20.0), *key_is_hot});
  }
  candidate->min_qps_by_cost = static_cast<uint32_t>(std::clamp(lowest.first, 1.0, 1e9));
  candidate->reason_by_cost = lowest.second;
  if (!candidate->hot) return;
  candidate->hot->micros = cost.micros;
  share_min_qps(*candidate);
}

Decision HotCache::look_up(const Access& access, Time now) {
  return look_up(access, naming_of(access, now).id_of(access), now);
}

Decision HotCache::look_up(const Access& access, uint64_t id, Time now) {
  Candidate* candidate = hks_map_.count(id, [&] {
    return policies_.turns_hot_early(access.call.key(0), access.lane.db(), access.call.spec());
  });
  if (in_fleet_ && candidate != nullptr && candidate->fleet_id == 0)
    candidate->fleet_id = fleet_id_of(access);
  if (candidate == nullptr || (!candidate->hot && !passes_min_qps(*candidate, access)))
    return {pass_by(access, now)};
  if (!candidate->hot) [[unlikely]]
    promote(*candidate, access, now);

  HotCommand& command = *candidate->hot;
  const bool uses_cache = command.admitted && access.via == Via::kShared && command.is(access);
  const Decision decision = uses_cache
                                ? hkc_map_.look_up(command, access, now)
                                : Decision{share_or_pass_by(command, access, now), false, &command};
  if (decision.action == Decision::Action::kWait) [[unlikely]] {
    hks_map_.uncount(*candidate);
    return {decision.action};
  }
  const bool sampled = hk_record_map_.observe(command, decision.reply != nullptr, now);
  // Copied field by field, so that the result stays in registers.
  return {decision.action, sampled,         decision.command,
          decision.reply,  decision.flight, decision.then_wait};
}

[[gnu::noinline]] bool HotCache::passes_min_qps(Candidate& candidate, const Access& access) const {
  const uint32_t total = candidate.total + candidate.elsewhere;
  if (candidate.min_qps_by_cost != 0 && candidate.total > candidate.min_qps_by_cost) return true;
  if (total <= policies_.lowest_min_qps()) return false;
  if (candidate.min_qps == 0)
    candidate.min_qps = policies_.of(access.call, access.lane.db()).min_qps;
  return total > candidate.min_qps;
}

[[gnu::noinline]] bool HotCache::is_queued_twice(const Access& access) {
  const uint64_t id = identify(access);
  if (!may_share_cold_ || access.via != Via::kShared || !access.call.is_cacheable() || is_hot(id) ||
      std::exchange(queued_[id % queued_.size()], id) != id)
    return false;
  const Policy policy = policies_.of(access.call, access.lane.db());
  if (!policy.cache || policy.is_limited) return false;
  note_forwarded(access);
  return true;
}

// Whoever shares a read compares the whole command, so that isn't done here.
[[gnu::noinline]] Decision::Action HotCache::share_or_pass_by(const HotCommand& command,
                                                              const Access& access, Time now) {
  const bool shares = (access.via == Via::kSharedRead ||
                       (access.via == Via::kShared && command.policy.linearizable)) &&
                      may_share_ && command.may_be_shared() && access.call.is_cacheable();
  if (!shares) return pass_by(access, now);
  note_forwarded(access);
  return Decision::Action::kShare;
}

Decision HotCache::look_again(const Access& access, Time now) {
  note_forwarded(access);
  const Candidate* candidate = hks_map_.find(identify(access));
  if (candidate == nullptr || !candidate->hot || !candidate->hot->admitted) return {};
  HotCommand& command = *candidate->hot;
  if (access.via == Via::kShared && command.is(access) &&
      hkc_map_.may_launch(command, access.lane, now)) {
    ++counters_.fills;
    return {Decision::Action::kFill, false, &command};
  }
  hkc_map_.end_reply(command, now);
  return {Decision::Action::kForward, false, &command};
}

void HotCache::end_reply(uint64_t command_id, Time now) {
  if (HotCommand* command = hks_map_.find_hot(command_id)) hkc_map_.end_reply(*command, now);
}

void HotCache::on_reply(uint64_t command_id, resp::Protocol protocol, resp::Track track,
                        std::string_view reply, Time now) {
  HotCommand* command = hks_map_.find_hot(command_id);
  if (command != nullptr && command->admitted)
    hkc_map_.on_reply(*command, protocol, track, reply, now);
}

// For a request that the cache has no part in.
Decision::Action HotCache::pass_by(const Access& access, Time now) {
  if (access.may_go_key_by_key) return Decision::Action::kKeyByKey;
  if (!limiter_.allow(access, now)) return Decision::Action::kThrottle;
  note_forwarded(access);
  return Decision::Action::kForward;
}

// A write needs no note: it ends every reply from before it.
void HotCache::note_forwarded(const Access& access) {
  if (hkc_map_.empty() || access.call.spec().changes_keys()) return;
  hkc_map_.note_forwarded(access, access.key_hash);
  for (size_t i = 1; i < access.call.key_count(); ++i)
    hkc_map_.note_forwarded(access, hash_key(access.call.key(i)));
}

Decision HotCache::prewarm(const Access& access, Time now) {
  Candidate& candidate = hks_map_.find_or_add(identify(access));
  if (!candidate.hot) promote(candidate, access, now, true);
  HotCommand& command = *candidate.hot;
  command.prewarmed = true;
  const bool due = command.is(access) && hkc_map_.needs_warming(command, access.lane, now);
  return {due ? Decision::Action::kFill : Decision::Action::kHit, false, &command};
}

[[gnu::noinline]] void HotCache::promote(Candidate& candidate, const Access& access, Time now,
                                         bool is_prewarmed) {
  const command::Call& call = access.call;
  const int db = access.lane.db();
  free_one_demoted();  // This bounds the demoted commands, however far upkeep falls behind.
  candidate.hot = std::make_unique<HotCommand>(
      candidate.id, access, policies_.of(call, db), locate_(call.key(0), db),
      policies_.number_of_rule(call.key(0), db, call.spec().name), now);
  share_min_qps(candidate);
  ++counters_.hot_commands;
  HotCommand& command = *candidate.hot;
  for (size_t i = 0; i < command.keys.size(); ++i) {
    command.key_hashes.push_back(hash_key(command.keys[i]));
    if (const std::optional<size_t> group = group_of_(command.keys[i]))
      by_group_[*group].add(command, command.key_links[i].in_group);
  }
  command.prewarmed = is_prewarmed;
  // A count that began in this very slice may be the start of a burst of any rate.
  const auto slices = static_cast<double>(hks_map_.age_in_slices(candidate));
  command.pays =
      slices == 0 || command.pays_at(static_cast<double>(candidate.total * kSlices) / slices);
  if (!election_.has_winners_waiting()) hkc_map_.admit_if_room(command);
}

void HotCache::demote(Candidate& candidate) {
  hkc_map_.abandon(*candidate.hot);
  --counters_.hot_commands;
  demoted_.push_back(std::move(candidate.hot));
}

void HotCache::free_one_demoted() {
  if (demoted_.empty()) return;
  hkc_map_.unindex(*demoted_.front());
  if (demoted_.front()->reported && cooled_.size() < report::RowQueue::kCapacity)
    cooled_.push_back(demoted_.front()->id);
  demoted_.pop_front();
}

bool HotCache::elect_some() {
  const bool electing = election_.step();
  for (size_t spent = 0; spent < kStepCost; spent += kHotCommandCost) free_one_demoted();
  return electing || !demoted_.empty();
}

void HotCache::land(const Flight& flight, const resp::Reply& reply, Time now) {
  if (HotCommand* command = hks_map_.find_hot(flight.command_id))
    hkc_map_.land(*command, flight, reply, now);
}

[[gnu::noinline]] bool HotCache::keeps_stale(uint64_t command_id, const Access& access) {
  const HotCommand* command = hks_map_.find_hot(command_id);
  return command != nullptr && command->policy.stale > Duration::zero() &&
         (access.via == Via::kShared || access.via == Via::kSharedRead ||
          access.via == Via::kReplica) &&
         command->is(access);
}

SharedBytes HotCache::on_error(uint64_t command_id, resp::Protocol protocol,
                               const resp::Reply& error, Time now) {
  HotCommand* command = hks_map_.find_hot(command_id);
  return command != nullptr ? hkc_map_.on_error(*command, protocol, error, now) : SharedBytes();
}

void HotCache::begin_write(const Access& access, WrittenKeys& keys, Time now) {
  if (access.call.spec().may_change_any_key()) {
    ++keys.writes_to_all;
    hkc_map_.ledger().begin_all(access);
    if (guard_is_on("FLUSHALL ends replies")) hkc_map_.invalidate_all(now);
    return;
  }
  for (size_t i = 0; i < access.call.key_count(); ++i)
    begin_write(access, keys.hashes.emplace_back(hash_key(access.call.key(i))), access.call.key(i),
                now);
}

void HotCache::begin_write(const Access& access, uint64_t key_hash, std::string_view key,
                           Time now) {
  hkc_map_.ledger().begin(key_hash, access);
  stampedes_.on_write(access, key_hash, key, now);
  if (guard_is_on("a write ends replies")) hkc_map_.invalidate(key_hash, now);
}

void HotCache::end_write(const WrittenKeys& keys) {
  for (uint32_t i = 0; i < keys.writes_to_all; ++i) hkc_map_.ledger().end_all();
  for (const uint64_t key_hash : keys.hashes) end_write(key_hash);
}

void HotCache::on_topology_change() {
  if (guard_is_on("old connections are in no lane")) hkc_map_.ledger().forget_lanes();
  demote_all();
}

void HotCache::on_keys_moved(size_t group) {
  CommandList& moved = by_group_[group];
  while (const HotCommand* command = moved.take()) {
    // A command that was demoted earlier stays listed until it is freed.
    Candidate* candidate = hks_map_.find(command->id);
    if (candidate != nullptr && candidate->hot.get() == command) demote(*candidate);
  }
}

void HotCache::demote_all() {
  hkc_map_.abandon_all();
  counters_.hot_commands = 0;
  for (Candidate& candidate : hks_map_.candidates()) {
    candidate.min_qps = candidate.min_qps_by_cost = 0;
    if (candidate.hot) demoted_.push_back(std::move(candidate.hot));
  }
}

[[gnu::noinline]] void HotCache::on_sample(uint64_t command_id, Duration latency,
                                           size_t reply_bytes) {
  counters_.latency.add(latency);
  hk_record_map_.add_reply(command_id, latency, reply_bytes);
  if (HotCommand* command = hks_map_.find_hot(command_id)) command->reply_bytes = reply_bytes;
}

void HotCache::count(uint64_t command_id, Outcome outcome, uint32_t requests) {
  if (HotCommand* command = hks_map_.find_hot(command_id)) command->outcomes.add(outcome, requests);
}

[[gnu::noinline]] void HotCache::advance(Time now) {
  slice_end_ = std::max(slice_end_, now - Seconds(2));  // After a long stall.
  for (; slice_end_ <= now; slice_end_ += kSliceLength) {
    if (++slices_passed_ % kSlices == 0) election_.call();
    hks_map_.next_slice();
  }
}

void HotCache::set_requests_elsewhere(const std::function<uint64_t(uint64_t)>& requests_of) {
  for (Candidate& candidate : hks_map_.candidates()) {
    if (candidate.fleet_id == 0) continue;
    const auto requests =
        static_cast<uint32_t>(std::min<uint64_t>(requests_of(candidate.fleet_id), INT32_MAX));
    if (std::exchange(candidate.elsewhere, requests) != requests && candidate.hot)
      share_min_qps(candidate);
  }
}

}  // namespace heatsink::hot
