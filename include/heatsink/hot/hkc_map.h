#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "heatsink/hot/decision.h"
#include "heatsink/hot/limiter.h"
#include "heatsink/hot/read_horizon.h"
#include "heatsink/hot/write_ledger.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/reply.h"

namespace heatsink::hot {

// The hot commands that are cached, their replies, and the state that keeps those right:
// - A write that is sent, or that Redis tells of, ends its keys' replies and disowns their flights.
//   A disowned flight answers those who already wait for it, takes no more, and isn't stored.
// - No flight is launched that a write on another connection could overtake.
// - When a request for an admitted command goes to Redis, it is a flight or else it ends the stored
//   reply. So the stored reply is never older than one that a client has had.
// - Tickets give an order only within a track. So a client joins only a flight on its own track,
//   and behind a read of its own it has only a reply that was fetched there.
// - Only during its command's term is a reply served, or a flight joined or stored.
// Commands that aren't coherent are exempt from all but the rule on tickets.
//
// An event visits only the commands that have launched a flight since a like event last visited
// them. So any number of events together cost no more than the fills before them did.
class HkcMap {
 public:
  // Gives the term of a coherent command. The time is the moment up to which the caller would like
  // to have heard of all writes.
  using TermSource = std::function<Term(const HotCommand&, Time)>;

  HkcMap(report::CacheCounters& counters, Limiter& limiter)
      : counters_(counters), limiter_(limiter) {}

  void set_limits(size_t max_count, size_t max_bytes) {
    max_count_ = max_count;
    max_bytes_ = max_bytes;
  }
  void set_term_source(TermSource source) { term_source_ = std::move(source); }
  void admit_if_room(HotCommand& command);
  void evict(HotCommand& command);
  // These two evict a command, but leave the slow part for later. The caller must never use an
  // abandoned command again, except to pass it to unindex() before destroying it.
  void abandon(HotCommand& command);
  void abandon_all();
  void unindex(HotCommand& command);
  bool fits(size_t count, size_t bytes) const { return count <= max_count_ && bytes <= max_bytes_; }
  static size_t expected_bytes(const HotCommand& command);

  // `command` is admitted, and is what `access` asks for.
  Decision look_up(HotCommand& command, const Access& access, Time now);
  // Whether look_up() would give a hit whose value the key had when heatsink last heard from its
  // server. Such values of several keys on one server all belong to one moment.
  bool has_settled_reply(HotCommand& command, const Access& access, Time now);
  // The earliest request whose reply this client may be given; 0 if any will do.
  Ticket earliest_usable(const HotCommand& command, const Access& access) const;
  // Whether to fetch the command's reply with no client asking, so that the reply never lapses.
  bool needs_warming(HotCommand& command, const resp::Lane& lane, Time now);
  // Whether a request that is being sent in any case may serve as a fill.
  bool may_launch(HotCommand& command, const resp::Lane& lane, Time now) {
    return !command.churn.paused(now) && can_launch(command, lane) &&
           is_worth_a_flight(command, now);
  }
  void launch(HotCommand& command, const Access& access, Flight& flight, Time now);
  void land(HotCommand& command, const Flight& flight, const resp::Reply& reply, Time now);
  // Returns a stale reply, if clients are to have that in place of the error.
  SharedBytes on_error(HotCommand& command, resp::Protocol protocol, const resp::Reply& error,
                       Time now);

  // A client is getting this reply from Redis, on this track.
  void on_reply(HotCommand& command, resp::Protocol protocol, resp::Track track,
                std::string_view reply, Time now);

  // Like on_reply(), for a read that was cold when it was sent and may have turned hot since.
  void on_cold_reply(Ticket ticket, uint64_t key_hash, resp::Track track, Time now) {
    if (ticket < watched_from_[track != resp::Track::kMixed] &&
        guard_is_on("a cold read may be the newer"))
      invalidate(key_hash, now);
  }
  Ticket latest_watched_from() const { return latest_watched_from_; }

  bool empty() const { return counters_.entries == 0; }
  // A read of the key is going to Redis, and not as a flight.
  void note_forwarded(const Access& access, uint64_t key_hash) {
    if (may_hold(key_hash)) horizon_.note(access, key_hash, access.ticket, false);
  }

  void invalidate(uint64_t key_hash, Time now);
  // Ends the command's cached reply, because a request for it is going to Redis and is not a fill.
  void end_reply(HotCommand& command, Time now) {
    if (command.admitted && command.is_coherent()) end_and_disown(command, now);
  }
  void invalidate_all(Time now);
  // Unlike invalidation, purging drops eventual and stale replies too. Returns how many it drops.
  size_t purge(uint64_t key_hash);
  void purge_all();
  void forget_failures();
  void close_untracked_flights() { untracked_closed_through_ = flights_launched_; }
  WriteLedger& ledger() { return ledger_; }

 private:
  static constexpr size_t kFilterSlots = 16384;

  // The commands that may have a reply or a flight to lose. A command that has lost them in another
  // way may stay listed, since ending or purging it again changes nothing.
  struct Fetched {
    CommandList to_end;    // Commands that were coherent when they were listed.
    CommandList to_purge;  // Commands of any policy, which may have only a stale reply.

    void add(HotCommand& command, FetchedLinks& links) {
      if (command.is_coherent()) to_end.add(command, links.to_end);
      to_purge.add(command, links.to_purge);
    }
  };
  struct IndexedKey {
    size_t commands = 0;
    Fetched fetched;
  };

  bool may_hold(uint64_t key_hash) const { return key_filter_[key_hash % kFilterSlots] > 0; }
  Decision hit(HotCommand& command, const Access& access, bool renewal_is_due, Time now);
  Decision miss(HotCommand& command, const Access& access, bool forced, Time now);
  bool renew_term(HotCommand& command, Time now, Time to_be_heard = {});
  // Even without a term a flight may be worth sending: it leaves a stale reply, and finds out
  // whether its backend is down.
  bool is_worth_a_flight(HotCommand& command, Time now) {
    return renew_term(command, now) || command.policy.stale > Duration::zero();
  }
  bool can_launch(const HotCommand& command, const resp::Lane& lane) const;
  void note_waiting(const HotCommand& command, const Access& access, Ticket fetched_by,
                    bool forced);
  void note_whether_missing(HotCommand& command, std::string_view reply, Time now);
  void store(HotCommand& command, const Flight& flight, const resp::Reply& reply, Time now);
  void drop(CachedReply& reply);
  void end(const HotCommand& command, CachedReply& reply, Time now);
  void disown(HotCommand& command) const;
  bool end_and_disown(HotCommand& command, Time now);
  size_t drop_and_disown(HotCommand& command);

  report::CacheCounters& counters_;
  Limiter& limiter_;
  TermSource term_source_ = [](const HotCommand&, Time) { return Term(); };
  size_t max_count_ = 0;
  size_t max_bytes_ = 0;

  // By key name, whatever the database: MOVE and COPY write across databases, and Redis's
  // invalidations name none.
  std::unordered_map<uint64_t, IndexedKey> by_key_;
  Fetched all_fetched_;
  CommandList failed_;  // Holds every command whose backend_is_down is set.
  std::vector<uint32_t> key_filter_ = std::vector<uint32_t>(kFilterSlots);
  WriteLedger ledger_;
  ReadHorizon horizon_;
  uint64_t flights_launched_ = 0;
  uint64_t untracked_closed_through_ = 0;  // No one may join an untracked flight up to this number.
  // The latest `watched_from` of any command with a flight: on the track for reads, and on the
  // mixed track.
  std::array<Ticket, 2> watched_from_{};
  Ticket latest_watched_from_ = 0;  // The later of those two.
};

}  // namespace heatsink::hot
