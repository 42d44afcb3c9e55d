#include "heatsink/hot/hkc_map.h"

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

size_t expected_footprint(const HotCommand& command) {
  return std::max(footprint(command.replies[0]) + footprint(command.replies[1]),
                  SharedBytes::footprint(command.reply_bytes));
}

}  // namespace

void HkcMap::configure(const config::Config& config) {
  max_count_ = config.cache_count;
  max_bytes_ = config.cache_bytes;
  expire_ = Millis(config.expire_ms);
  const bool was_coherent =
      std::exchange(coherent_, config.consistency == config::Consistency::kCoherent);
  if (coherent_ && !was_coherent) invalidate_all();
}

void HkcMap::admit_if_room(HotCommand& command) {
  if (command.admitted || !command.cacheable || counters_.entries >= max_count_) return;
  command.admitted = true;
  command.disowned_through = last_launched_;  // Writes since those were sent have passed it by.
  ++counters_.entries;
  for (const uint64_t key_hash : command.key_hashes) {
    by_key_.emplace(key_hash, &command);
    ++key_filter_[key_hash % kFilterSlots];
  }
}

void HkcMap::evict(HotCommand& command) {
  if (!command.admitted) return;
  drop_and_disown(command);
  command.admitted = false;
  --counters_.entries;
  for (const uint64_t key_hash : command.key_hashes) {
    auto entry = by_key_.equal_range(key_hash).first;
    while (entry->second != &command) ++entry;
    by_key_.erase(entry);
    --key_filter_[key_hash % kFilterSlots];
  }
}

void HkcMap::elect(std::span<HotCommand* const> ranked) {
  PoolVector<HotCommand*> winners;
  size_t bytes = 0;
  for (HotCommand* command : ranked) {
    const size_t needed = expected_footprint(*command);
    if (winners.size() < max_count_ && bytes + needed <= max_bytes_) {
      winners.push_back(command);
      bytes += needed;
    } else {
      evict(*command);
    }
  }
  for (HotCommand* command : winners) admit_if_room(*command);
}

Decision HkcMap::look_up(HotCommand& command, const Access& access, Time now) {
  CachedReply& cached = reply_in(command, access.lane.protocol);
  const Ticket earliest = earliest_usable(command, access);
  const Duration age = now - cached.arrived;

  const bool fresh = cached.bytes && age < expire_ + cached.latency;
  if (fresh && cached.ticket >= earliest) {
    ++counters_.hits;
    command.churn.on_hit();
    const bool renew =
        2 * age >= expire_ && cached.flight == nullptr && can_launch(command, access.lane);
    if (renew) ++counters_.backup_reqs;
    return {renew ? Action::kHitAndRenew : Action::kHit, false, &command, &cached.bytes};
  }
  if (cached.flight != nullptr && cached.flight->ticket >= earliest) {
    ++counters_.hits;
    ++counters_.coalesced;
    command.churn.on_hit();
    note_waiting(command, access, cached.flight->ticket, false);
    return {Action::kJoin, false, &command, nullptr, cached.flight};
  }
  const bool forced = fresh || cached.flight != nullptr;
  if (forced && std::ranges::any_of(command.key_hashes, [&](uint64_t key_hash) {
        return horizon_.detect_loop(access, key_hash);
      })) {
    return {Action::kWait};
  }
  note_waiting(command, access, access.ticket, forced);
  if (command.churn.paused(now) || !can_launch(command, access.lane)) {
    drop_and_disown(command);
    return {Action::kForward, false, &command};
  }
  ++counters_.fills;
  return {Action::kFill, false, &command};
}

Ticket HkcMap::earliest_usable(const HotCommand& command, const Access& access) const {
  Ticket earliest = 0;
  if (!coherent_ || access.oldest_unanswered == kNoTicket) return earliest;
  for (const uint64_t key_hash : command.key_hashes) {
    earliest = std::max(earliest, horizon_.earliest_usable(access, key_hash));
  }
  return earliest;
}

bool HkcMap::can_launch(const HotCommand& command, resp::Lane lane) const {
  return !coherent_ || std::ranges::all_of(command.key_hashes, [&](uint64_t key_hash) {
    return ledger_.follows_all_writes(key_hash, lane);
  });
}

void HkcMap::note_waiting(const HotCommand& command, const Access& access, Ticket fetched_by,
                          bool forced) {
  for (const uint64_t key_hash : command.key_hashes)
    horizon_.note(access, key_hash, fetched_by, forced);
}

void HkcMap::launch(HotCommand& command, const Access& access, Flight& flight, Time now) {
  flight = {command.id, access.ticket, access.lane.protocol, now};
  reply_in(command, flight.protocol).flight = &flight;
  last_launched_ = access.ticket;
}

void HkcMap::land(HotCommand& command, const Flight& flight, const resp::Reply& reply, Time now) {
  command.reply_bytes = reply.bytes.size();
  if (!command.admitted || flight.ticket <= command.disowned_through) return;
  CachedReply& cached = reply_in(command, flight.protocol);
  if (cached.flight == &flight) cached.flight = nullptr;
  drop(cached);
  command.answered_with_error = resp::is_error(reply.bytes);
  if (command.answered_with_error) return;
  if (counters_.bytes + SharedBytes::footprint(reply.bytes.size()) > max_bytes_) {
    evict(command);  // The next election knows its size, and makes room if it ranks high enough.
    return;
  }
  cached.bytes = reply.keep();
  cached.ticket = flight.ticket;
  cached.arrived = now;
  cached.latency = std::min(now - flight.sent, kMaxLatencyAllowance);
  counters_.bytes += footprint(cached);
}

void HkcMap::invalidate(uint64_t key_hash, Time now) {
  if (!coherent_ || !may_hold(key_hash)) return;
  for (auto [entry, end] = by_key_.equal_range(key_hash); entry != end; ++entry) {
    if (!drop_and_disown(*entry->second)) continue;
    ++counters_.invalidations;
    entry->second->churn.on_fill_lost(now);
  }
}

void HkcMap::drop_key(uint64_t key_hash) {
  for (auto [entry, end] = by_key_.equal_range(key_hash); entry != end; ++entry) {
    if (drop_and_disown(*entry->second)) ++counters_.invalidations;
  }
}

void HkcMap::drop_all() {
  for (const auto& [key_hash, command] : by_key_) {
    if (drop_and_disown(*command)) ++counters_.invalidations;
  }
}

void HkcMap::drop(CachedReply& reply) {
  counters_.bytes -= footprint(reply);
  reply.bytes = SharedBytes();
}

// Returns whether there was anything to lose.
bool HkcMap::drop_and_disown(HotCommand& command) {
  bool lost = false;
  for (CachedReply& reply : command.replies) {
    lost = lost || reply.bytes || reply.flight != nullptr;
    drop(reply);
    reply.flight = nullptr;
  }
  command.disowned_through = last_launched_;
  return lost;
}

}  // namespace heatsink::hot
