#include "heatsink/hot/hkc_map.h"

#include "heatsink/base/guard.h"
#include "heatsink/command/miss.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::hot {
namespace {

using Action = Decision::Action;

constexpr Duration kMaxLatencyAllowance = Seconds(1);

CachedReply& reply_in(HotCommand& command, resp::Protocol protocol) {
  return command.replies[static_cast<size_t>(protocol)];
}

size_t footprint(const CachedReply& reply) {
  return reply.bytes ? SharedBytes::footprint(reply.bytes.size()) : 0;
}

bool is_fresh(const CachedReply& reply, Time now) { return reply.bytes && now < reply.fresh_until; }

bool may_serve_stale(const HotCommand& command, const CachedReply& reply, Time now) {
  return reply.bytes && command.policy.stale > Duration::zero() && now < reply.keys_expire &&
         (now < reply.fresh_until + command.policy.stale || !guard_is_on("a stale reply ends"));
}

// Only Redis knows whether a user may still read the key, so it is asked once in each expire_ms.
bool needs_right_checked(const HotCommand& command, const CachedReply& reply, Time now) {
  return command.login && now >= reply.renew_at + command.policy.expire / 2;
}

// Without a term, reads in pipelines go to Redis by themselves. One of them must be a flight now
// and then, or there would be no stale reply.
bool needs_stale_reply(HotCommand& command, const resp::Lane& lane, Time now) {
  const CachedReply& cached = reply_in(command, lane.protocol());
  return command.policy.stale > Duration::zero() && !cached.has_flight() &&
         (!cached.bytes || now >= cached.renew_at);
}

// A flight that was sent while a key lived must not bring its value to clients that ask after the
// key has expired.
bool is_joinable(const CachedReply& reply, const Flight* flight, Time now) {
  return flight != nullptr && flight->has_term && now <= flight->keys_expire &&
         (now < reply.keys_expire || flight->sent > reply.keys_expire);
}

// Whether the reply is no older than any that the client's unanswered reads will bring.
bool follows(const HotCommand& command, const CachedReply& reply, Ticket earliest,
             const Access& access) {
  if (reply.track == access.lane.track() || !guard_is_on("no hit from another track behind a read"))
      [[likely]]
    return reply.ticket >= earliest;
  return !command.is_coherent() ||
         (earliest == 0 && access.oldest_unanswered >= command.watched_from);
}

}  // namespace

void HkcMap::admit_if_room(HotCommand& command) {
  if (command.admitted || !command.may_be_cached() || counters_.entries >= max_count_) return;
  command.admitted = true;
  // Writes did not disown this command's flights while it was out of the cache.
  if (guard_is_on("a flight from before admission is disowned")) disown(command);
  command.watched_from = kNoTicket;
  command.purged_through = flights_launched_;
  ++counters_.entries;
  for (const uint64_t key_hash : command.key_hashes) {
    ++by_key_[key_hash].commands;
    ++key_filter_[key_hash % kFilterSlots];
  }
}

void HkcMap::evict(HotCommand& command) {
  abandon(command);
  unindex(command);
}

void HkcMap::abandon(HotCommand& command) {
  if (!command.admitted) return;
  drop_and_disown(command);
  --counters_.entries;
}

void HkcMap::abandon_all() {
  purge_all();
  counters_.entries = 0;
}

void HkcMap::unindex(HotCommand& command) {
  if (!std::exchange(command.admitted, false)) return;
  for (const uint64_t key_hash : command.key_hashes) {
    const auto entry = by_key_.find(key_hash);
    if (--entry->second.commands == 0) by_key_.erase(entry);
    --key_filter_[key_hash % kFilterSlots];
  }
}

size_t HkcMap::expected_bytes(const HotCommand& command) {
  return std::max(footprint(command.replies[0]) + footprint(command.replies[1]),
                  SharedBytes::footprint(command.reply_bytes));
}

[[gnu::noinline]] bool HkcMap::renew_term(HotCommand& command, Time now, Time to_be_heard) {
  const bool had_term = command.term.end != Time();
  command.term = command.is_coherent() ? term_source_(command, to_be_heard) : Term();
  command.without_term_since =
      now < command.term.end ? Time::max() : std::min(command.without_term_since, now);
  if (now < command.term.end) return true;
  command.term = {Time(), Time()};
  if (had_term) end_and_disown(command, now);
  return false;
}

bool HkcMap::has_settled_reply(HotCommand& command, const Access& access, Time now) {
  const CachedReply& cached = reply_in(command, access.lane.protocol());
  if (now >= command.term.end || cached.same_since >= command.term.heard_until)
    renew_term(command, now, is_fresh(cached, now) ? cached.same_since : Time());
  if (!is_fresh(cached, now))
    return command.backend_is_down && may_serve_stale(command, cached, now);
  return follows(command, cached, earliest_usable(command, access), access) &&
         (cached.same_since < command.term.heard_until ||
          !guard_is_on("an MGET's replies are of one moment"));
}

Decision HkcMap::look_up(HotCommand& command, const Access& access, Time now) {
  if (now >= command.term.end) [[unlikely]]
    renew_term(command, now);
  CachedReply& cached = reply_in(command, access.lane.protocol());
  const Ticket earliest = earliest_usable(command, access);
  const bool fresh = is_fresh(cached, now);
  if (fresh && (follows(command, cached, earliest, access) ||
                !guard_is_on("no hit behind a newer read"))) [[likely]]
    return hit(command, access, now >= cached.renew_at, now);
  if ((command.backend_is_down || !guard_is_on("a stale reply needs a failure")) &&
      may_serve_stale(command, cached, now)) {
    ++counters_.stale_replies;
    return hit(command, access, true, now);
  }
  Flight* flight = cached.flight_on(guard_is_on("no join on another track") ? access.lane.track()
                                                                            : resp::Track::kReads);
  const bool joinable = is_joinable(cached, flight, now) &&
                        flight->number > cached.on(flight->track).rivalled_through &&
                        (!flight->untracked || flight->number > untracked_closed_through_);
  if (joinable && (flight->ticket >= earliest || !guard_is_on("no join behind a newer read"))) {
    ++counters_.coalesced;
    command.churn.on_hit(worth_of_hit(access.is_lone));
    note_waiting(command, access, flight->ticket, false);
    return {Action::kJoin, false, &command, nullptr, flight};
  }
  return miss(command, access, fresh || joinable, now);
}

inline Decision HkcMap::hit(HotCommand& command, const Access& access, bool renewal_is_due,
                            Time now) {
  CachedReply& cached = reply_in(command, access.lane.protocol());
  command.churn.on_hit(worth_of_hit(access.is_lone));
  const bool renew = renewal_is_due && cached.flight_on(access.lane.track()) == nullptr &&
                     can_launch(command, access.lane) && limiter_.allow(access, now);
  if (renew) {
    ++counters_.backup_reqs;
    command.outcomes.add(Outcome::kRenewed);
  }
  return {renew ? Action::kHitAndRenew : Action::kHit, false, &command, &cached.bytes};
}

// A miss is `forced` if only the client's own earlier reads keep it from a reply or a flight.
[[gnu::noinline]] Decision HkcMap::miss(HotCommand& command, const Access& access, bool forced,
                                        Time now) {
  const bool looping = forced && access.oldest_unanswered != kNoTicket &&
                       std::ranges::any_of(command.key_hashes, [&](uint64_t key_hash) {
                         return horizon_.detect_loop(access, key_hash);
                       });
  if ((looping || (forced && access.may_catch_up)) && access.may_wait) return {Action::kWait};
  // A fill that must queue can't be launched yet, so its readers gather as a shared read. So do the
  // readers of a key that is being written, or that has no term. A key that churns asks for no
  // term.
  const bool may_fill = command.churn.paused(now) || renew_term(command, now) ||
                        needs_stale_reply(command, access.lane, now);
  const bool gathers = (access.would_queue || !may_fill || !can_launch(command, access.lane)) &&
                       (!command.policy.is_limited || command.policy.stale == Duration::zero());
  if (access.may_wait && (gathers || (command.churn.paused(now) && !command.policy.is_limited))) {
    note_waiting(command, access, access.ticket, false);
    return {Action::kShare, false, &command};
  }
  if (!limiter_.allow(access, now)) {
    const CachedReply& cached = reply_in(command, access.lane.protocol());
    if (may_serve_stale(command, cached, now) && !needs_right_checked(command, cached, now)) {
      ++counters_.stale_replies;
      return hit(command, access, false, now);
    }
    // Over the limit, readers gather and are paced. Only a key of an MGET can't wait for that, and
    // is refused.
    if (!access.may_wait) return {Action::kThrottle, false, &command};
    note_waiting(command, access, access.ticket, false);
    return {Action::kShare, false, &command};
  }
  note_waiting(command, access, access.ticket, forced);
  // The write that keeps the fill from launching has ended the stored reply already.
  if (!may_launch(command, access.lane, now)) return {Action::kForward, false, &command};
  ++counters_.fills;
  return {.action = Action::kFill, .command = &command, .then_wait = looping};
}

bool HkcMap::needs_warming(HotCommand& command, const resp::Lane& lane, Time now) {
  CachedReply& cached = reply_in(command, lane.protocol());
  const bool due = command.admitted && is_worth_a_flight(command, now) &&
                   cached.flight_on(lane.track()) == nullptr && !command.churn.paused(now) &&
                   (!is_fresh(cached, now) || now >= cached.renew_at) && can_launch(command, lane);
  if (due) ++counters_.backup_reqs;
  return due;
}

Ticket HkcMap::earliest_usable(const HotCommand& command, const Access& access) const {
  if (!command.is_coherent()) return 0;
  Ticket earliest = access.not_before;
  if (access.oldest_unanswered == kNoTicket) return earliest;
  for (const uint64_t key_hash : command.key_hashes) {
    earliest = std::max(earliest, horizon_.earliest_usable(access, key_hash));
  }
  return earliest;
}

[[gnu::noinline]] bool HkcMap::can_launch(const HotCommand& command, const resp::Lane& lane) const {
  return !command.is_coherent() || std::ranges::all_of(command.key_hashes, [&](uint64_t key_hash) {
    return ledger_.follows_all_writes(key_hash, lane);
  });
}

[[gnu::noinline]] void HkcMap::note_waiting(const HotCommand& command, const Access& access,
                                            Ticket fetched_by, bool forced) {
  for (const uint64_t key_hash : command.key_hashes) {
    horizon_.note(access, key_hash, fetched_by, forced);
  }
}

[[gnu::noinline]] void HkcMap::launch(HotCommand& command, const Access& access, Flight& flight,
                                      Time now) {
  flight.has_term = renew_term(command, now);
  flight.command_id = command.id;
  flight.number = ++flights_launched_;
  flight.ticket = access.ticket;
  flight.protocol = access.lane.protocol();
  flight.sent = now;
  command.goes_with_cold_keys = false;
  flight.track = access.lane.track();
  command.watched_from = std::min(command.watched_from, access.ticket);
  Ticket& latest = watched_from_[flight.track == resp::Track::kMixed];
  latest = std::max(latest, command.watched_from);
  latest_watched_from_ = std::max(latest_watched_from_, latest);
  reply_in(command, flight.protocol).flight_on(flight.track) = &flight;
  all_fetched_.add(command, command.fetched_links);
  for (size_t i = 0; i < command.key_hashes.size(); ++i) {
    by_key_.at(command.key_hashes[i]).fetched.add(command, command.key_links[i].fetched);
  }
}

void HkcMap::land(HotCommand& command, const Flight& flight, const resp::Reply& reply, Time now) {
  CachedReply& cached = reply_in(command, flight.protocol);
  command.backend_is_down = reply.unanswered;
  if (reply.unanswered) failed_.add(command, command.failure_link);
  if (!reply.unanswered) command.reply_bytes = reply.bytes.size();
  if (cached.flight_on(flight.track) == &flight) cached.flight_on(flight.track) = nullptr;
  if (!resp::is_error(reply.bytes)) note_whether_missing(command, reply.bytes, now);
  const CachedReply::OnTrack& own = cached.on(flight.track);
  const bool may_be_older =
      flight.number <= own.rivalled_through && hash_bytes(reply.bytes, 0) != own.rival;
  const bool owned =
      command.admitted && !may_be_older &&
      (flight.number > command.disowned_through || !guard_is_on("a disowned flight is not stored"));
  const bool failed = resp::is_error(reply.bytes);
  if (command.is_part && owned && !(is_fresh(cached, now) && cached.bytes.view() == reply.bytes))
    cached.same_since = now;
  if (owned) {
    command.answered_with_error = failed && !reply.unanswered;
    end(command, cached, now);
  }
  const bool trusted = owned && flight.has_term &&
                       (!flight.untracked || !guard_is_on("an untracked flight is not stored"));
  // Even a reply that can't be cached makes a better stale reply than an older one.
  const bool newest_stale = command.admitted && command.policy.stale > Duration::zero() &&
                            !is_fresh(cached, now) && flight.number > command.purged_through;
  if (!failed && (trusted || newest_stale)) {
    store(command, flight, reply, now);
    if (!trusted) end(command, cached, now);
  }
}

SharedBytes HkcMap::on_error(HotCommand& command, resp::Protocol protocol, const resp::Reply& error,
                             Time now) {
  // A right that is withdrawn ends even the stale replies.
  if (error.bytes.starts_with("-NOPERM")) drop_and_disown(command);
  const bool backend_is_out = error.unanswered || error.bytes.starts_with("-LOADING ") ||
                              error.bytes.starts_with("-CLUSTERDOWN ");
  const CachedReply& cached = reply_in(command, protocol);
  if (!backend_is_out || !may_serve_stale(command, cached, now)) return {};
  ++counters_.stale_replies;
  return cached.bytes;
}

// Either of two replies from different tracks may be the older. So if they differ, neither is kept.
void HkcMap::on_reply(HotCommand& command, resp::Protocol protocol, resp::Track track,
                      std::string_view reply, Time now) {
  note_whether_missing(command, reply, now);
  if (!command.is_coherent() || !guard_is_on("replies from two tracks agree")) return;
  CachedReply& cached = reply_in(command, protocol);
  const resp::Track other =
      track == resp::Track::kMixed ? resp::Track::kReads : resp::Track::kMixed;
  if (Flight* flight = cached.flight_on(other))
    cached.on(other) = {flight, flight->number, hash_bytes(reply, 0)};
  if (is_fresh(cached, now) && cached.track == other && cached.bytes.view() != reply)
    end_and_disown(command, now);
}

void HkcMap::note_whether_missing(HotCommand& command, std::string_view reply, Time now) {
  const bool is_missing = command::looks_missing(*command.spec, reply);
  if (std::exchange(command.is_missing, is_missing) == is_missing || command.policy.coherent)
    return;
  // The command has turned coherent, or back. No write was kept from overtaking the flights that
  // are out, so its term ends.
  command.term = {Time(), Time()};
  for (CachedReply& cached : command.replies) end(command, cached, now);
  if (is_missing) disown(command);
}

void HkcMap::store(HotCommand& command, const Flight& flight, const resp::Reply& reply, Time now) {
  CachedReply& cached = reply_in(command, flight.protocol);
  drop(cached);
  if (counters_.bytes + SharedBytes::footprint(reply.bytes.size()) > max_bytes_) {
    evict(command);  // The next election knows its size, and makes room if it ranks high enough.
    return;
  }
  const Duration latency = std::min(now - flight.sent, kMaxLatencyAllowance);
  cached.bytes = reply.keep();
  cached.ticket = flight.ticket;
  cached.track = flight.track;
  cached.keys_expire = flight.keys_expire;
  cached.renew_at = now + command.policy.expire / 2;
  cached.fresh_until =
      guard_is_on("a reply expires") ? now + command.policy.expire + latency : Time::max();
  if (guard_is_on("a reply ends with its key"))
    cached.fresh_until = std::min(cached.fresh_until, flight.keys_expire);
  counters_.bytes += footprint(cached);
}

void HkcMap::invalidate(uint64_t key_hash, Time now) {
  if (!may_hold(key_hash)) return;
  const auto entry = by_key_.find(key_hash);
  if (entry == by_key_.end()) return;
  while (HotCommand* command = entry->second.fetched.to_end.take()) {
    if (!command->is_coherent() || !end_and_disown(*command, now)) continue;
    ++counters_.invalidations;
    if (!command->backend_is_down)
      command->churn.on_fill_lost(
          lost_fill_cost(command->policy, command->keys.size(), command->micros), now);
  }
}

void HkcMap::invalidate_all(Time now) {
  while (HotCommand* command = all_fetched_.to_end.take()) {
    if (command->is_coherent() && end_and_disown(*command, now)) ++counters_.invalidations;
  }
}

size_t HkcMap::purge(uint64_t key_hash) {
  const auto entry = by_key_.find(key_hash);
  if (entry == by_key_.end()) return 0;
  size_t dropped = 0;
  while (HotCommand* command = entry->second.fetched.to_purge.take()) {
    dropped += drop_and_disown(*command);
  }
  return dropped;
}

void HkcMap::purge_all() {
  while (HotCommand* command = all_fetched_.to_purge.take()) drop_and_disown(*command);
}

void HkcMap::forget_failures() {
  while (HotCommand* command = failed_.take()) command->backend_is_down = false;
}

void HkcMap::drop(CachedReply& reply) {
  counters_.bytes -= footprint(reply);
  reply.bytes = SharedBytes();
}

// Ends a reply. Under stale_ms it is kept, as if it had just expired.
void HkcMap::end(const HotCommand& command, CachedReply& reply, Time now) {
  reply.fresh_until = std::min(reply.fresh_until, now);
  if (command.policy.stale == Duration::zero()) drop(reply);
}

void HkcMap::disown(HotCommand& command) const {
  command.disowned_through = flights_launched_;
  if (!guard_is_on("a disowned flight takes no one")) return;
  for (CachedReply& reply : command.replies) reply.tracks = {};
}

// Returns whether there was anything to lose.
bool HkcMap::end_and_disown(HotCommand& command, Time now) {
  bool lost = false;
  for (CachedReply& reply : command.replies) {
    lost = lost || is_fresh(reply, now) || reply.has_flight();
    end(command, reply, now);
  }
  disown(command);
  return lost;
}

size_t HkcMap::drop_and_disown(HotCommand& command) {
  size_t dropped = 0;
  for (CachedReply& reply : command.replies) {
    dropped += reply.bytes ? 1 : 0;
    drop(reply);
  }
  disown(command);
  command.purged_through = flights_launched_;
  return dropped;
}

}  // namespace heatsink::hot
