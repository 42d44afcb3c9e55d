#include "heatsink/proxy/request/leases.h"

namespace heatsink::proxy {
namespace {

void count_key(auto& counts, uint64_t key, bool up) {
  if (up) {
    ++counts[key];
  } else if (--counts[key] == 0) {
    counts.erase(key);
  }
}

// Whether a hash's field can change the reply by expiring. The key ends with its last field.
bool sees_fields(const command::Spec& spec) {
  return spec.name.starts_with('h') || spec.name == "exists" || spec.name == "type";
}

}  // namespace

Leases::Claim::Claim(Leases& all, hot::WrittenKeys its_keys, PoolVector<routing::Place> its_places)
    : leases(all), written(std::move(its_keys)), places(std::move(its_places)) {
  leases.claims_to_all_ += written.writes_to_all;
  for (const uint64_t key : written.hashes) count_key(leases.claimed_, key, true);
  // After a slot has moved, a holder may still have its lease at the old server.
  if (!leases.is_leased(*this)) return;
  for (const Seat& seat : leases.seats_) seat.circle->others.give_notice(keys());
}

Leases::Claim::~Claim() {
  leases.claims_to_all_ -= written.writes_to_all;
  for (const uint64_t key : written.hashes) count_key(leases.claimed_, key, false);
  if (!leases.is_leased(*this)) return;
  for (const Seat& seat : leases.seats_) seat.circle->others.conclude(keys());
}

Leases::Leases(hot::HotCache& cache, Backends& backends, TurnClock& clock,
               std::function<void(Time)> ring_at, report::ProxyCounters& counters)
    : cache_(cache),
      backends_(backends),
      counters_(counters),
      ring_at_(std::move(ring_at)),
      host_{.clock = clock,
            .hasher = cache.hasher(),
            .ring_at = [this](Time time) { this->ring_at(time); },
            .drop_replies =
                [this](std::optional<uint64_t> key) {
                  const Time now = host_.clock.now();
                  key ? cache_.invalidate(*key, now) : cache_.invalidate_all(now);
                },
            .is_being_written =
                [this](uint64_t key) {
                  return cache_.is_being_written(key) || claims_to_all_ > 0 ||
                         claimed_.contains(key);
                },
            .on_leased =
                [this](uint64_t key, bool begins) {
                  count_key(leased_, key, begins);
                  all_clear_until_ = Time();
                },
            .on_progress =
                [this] {
                  all_clear_until_ = Time();
                  if (!waits_.empty()) this->ring_at(host_.clock.now());
                },
            .on_overflow = [this] { ++counters_.overflows[report::Overflow::kLeases]; }} {}

// Only held replies are left by now, and their clients have gone.
Leases::~Leases() {
  seats_.clear();
  while (!waits_.empty()) waits_.extract(waits_.begin()).mapped().then();
}

void Leases::follow_servers(bool eager) {
  // With many shards, keeping a term at idle ones would cost too much. A write then takes a
  // heartbeat along.
  const Duration period = std::clamp<Duration>(Millis(10) * topology_.shards().size(),
                                               lease::kTerm * 3 / 4, lease::kLongestIdlePeriod);
  host_.idle_period = eager ? std::optional(period) : std::nullopt;
  all_clear_until_ = Time();
  cache_.set_term_source(std::bind_front(&Leases::term_for, this));
  std::map<const backend::Inbox*, std::unique_ptr<lease::Circle>> known;
  for (Seat& seat : std::exchange(seats_, {}))
    known[&seat.circle->presence.inbox()] = std::move(seat.circle);
  for (const routing::Shard& shard : topology_.shards()) {
    backend::Inbox& inbox = backends_.inbox(shard.id());
    const auto name_in_own_slot = [this, id = shard.id()](std::string_view prefix) {
      const std::vector<std::string> names = topology_.names_on(topology_.shard_at(id), prefix, 1);
      return names.empty() ? std::string() : names.front();
    };
    std::unique_ptr<lease::Circle>& circle = known[&inbox];
    if (!circle)
      circle = std::make_unique<lease::Circle>(
          host_, inbox,
          backends_.redirects() ? name_in_own_slot : lease::Presence::NameInOwnSlot());
    if (eager) circle->presence.note_use();
    seats_.push_back({shard.id(), std::move(circle)});
  }
}

void Leases::retire() {
  for (const Seat& seat : seats_) seat.circle->own.quit(std::chrono::hours(24));
}

hot::Term Leases::term_for(const hot::HotCommand& command, Time to_be_heard) {
  hot::Term term;
  for (size_t i = 0; i < command.keys.size(); ++i) {
    const routing::ShardId shard = backends_.shard_of(command.keys[i], command.db);
    lease::Circle* circle = circle_at(shard);
    // The loop visits every key even after one fails, so that all their leases are asked for at
    // once. A cached miss under eventual consistency needs the lease, but no tracking.
    const bool needs_tracking = command.policy.coherent;
    const bool is_covered = circle != nullptr &&
                            (!needs_tracking || backends_.reports_changes(shard)) &&
                            circle->covers(command.key_hashes[i], to_be_heard) &&
                            (!needs_tracking || !sees_fields(*command.spec) ||
                             backends_.has_lasting_fields(shard, command.keys[i], command.db));
    term.heard_until =
        std::min(term.heard_until, is_covered ? circle->presence.heard_until() : Time());
  }
  const bool lasts = term.heard_until != Time() && !guard_is_on("a hit needs a term");
  term.end = lasts ? Time::max() : term.heard_until + lease::kTerm;
  return term;
}

lease::Circle* Leases::circle_at(routing::ShardId shard) const {
  const size_t position = topology_.position_of(shard);
  const bool is_seated = position < seats_.size() && seats_[position].shard == shard;
  return is_seated ? seats_[position].circle.get() : nullptr;
}

lease::Circle* Leases::circle_of(routing::Place place) const {
  const routing::ShardId* shard = std::get_if<routing::ShardId>(&place);
  return circle_at(shard != nullptr ? *shard : topology_.shard_at(place).id());
}

bool Leases::has_standing(lease::Circle* circle) {
  if (circle == nullptr) return seats_.empty();
  circle->presence.note_use();
  return host_.clock.now() < circle->presence.standing_until();
}

void Leases::on_keys_moved(size_t slot) {
  moved_at_.resize(std::max(moved_at_.size(), slot + 1));
  moved_at_[slot] = host_.clock.now();
}

// When a slot has just moved, its keys may still be leased at the node that it came from.
bool Leases::has_standing(routing::Place place) {
  const routing::Slot* slot = std::get_if<routing::Slot>(&place);
  if (slot == nullptr || static_cast<size_t>(*slot) >= moved_at_.size() ||
      host_.clock.now() >= moved_at_[static_cast<size_t>(*slot)] + lease::kHeardByAll)
    return has_standing(circle_of(place));
  return std::ranges::count_if(
             seats_, [this](const Seat& seat) { return !has_standing(seat.circle.get()); }) == 0;
}

void Leases::review() {
  const Time now = host_.clock.now();
  if (!leased_.empty() || now < review_at_) return;
  // A review takes time for each shard, so it isn't repeated at once.
  review_at_ = now + Millis(1);
  all_clear_until_ = Time::max();
  for (const Seat& seat : seats_)
    all_clear_until_ = std::min(all_clear_until_, seat.circle->presence.standing_until());
}

[[gnu::noinline]] bool Leases::is_clear_after_all(routing::Place place, uint64_t key_hash) {
  review();
  return has_standing(place) && !leased_.contains(key_hash);
}

bool Leases::is_clear(std::span<const routing::Place> places) {
  if (host_.clock.now() < all_clear_until_) return true;
  review();
  return leased_.empty() &&
         std::ranges::all_of(places, [this](routing::Place at) { return has_standing(at); });
}

bool Leases::is_leased(const Claim& claim) const {
  return !leased_.empty() &&
         (claim.keys() == nullptr ||
          std::ranges::any_of(*claim.keys(), [&](uint64_t key) { return leased_.contains(key); }));
}

bool Leases::may_take(Step step, const Claim& claim) {
  const Time now = host_.clock.now();
  bool may = true;
  for (const routing::Place place : claim.places) {
    if (has_standing(place)) continue;
    const lease::Circle* circle = circle_of(place);
    may &= step == Step::kSend ? circle == nullptr || !circle->presence.is_catching_up(now) ||
                                     !guard_is_on("a write waits for news of leases")
                               : !guard_is_on("an acknowledgement needs standing");
  }
  return may && (!is_leased(claim) || std::ranges::all_of(seats_, [&](const Seat& seat) {
           return seat.circle->others.is_settled(claim.keys()) ||
                  (step == Step::kSend && seat.circle->presence.is_silent());
         }));
}

uint64_t Leases::wait(Step step, const Claim& claim, std::function<void()> then) {
  const Time until = step == Step::kSend ? Time::max() : host_.clock.now() + lease::kHeardByAll;
  waits_.emplace(++waits_begun_, Wait{step, claim, until, std::move(then)});
  ++counters_.lease_waits;
  ring_at(until);
  return waits_begun_;
}

void Leases::ring_at(Time time) {
  if (time < alarm_at_) ring_at_(alarm_at_ = time);
}

void Leases::on_alarm() {
  const bool is_due = host_.clock.now() >= alarm_at_;
  const Time next = std::exchange(alarm_at_, Time::max());
  if (!is_due) return ring_at(next);
  for (const Seat& seat : seats_) seat.circle->on_alarm();
  resume();
}

// What is resumed may end other waits, and begin new ones.
void Leases::resume() {
  const uint64_t last = waits_begun_;
  for (auto next = waits_.begin(); next != waits_.end() && next->first <= last;) {
    const auto& [number, wait] = *next;
    if (host_.clock.now() < wait.until && !may_take(wait.step, wait.claim)) {
      ring_at(wait.until);
      ++next;
      continue;
    }
    const uint64_t resumed = number;
    waits_.extract(next).mapped().then();
    next = waits_.upper_bound(resumed);
  }
}

void Leases::read_status(routing::ShardId shard, report::BackendStatus& status) const {
  const lease::Circle* circle = circle_at(shard);
  if (circle == nullptr) return;
  const lease::Presence& presence = circle->presence;
  status.instances = presence.instances();
  status.lease_error = presence.trouble();
}

}  // namespace heatsink::proxy
