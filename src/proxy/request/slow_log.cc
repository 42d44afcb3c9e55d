#include "heatsink/proxy/request/slow_log.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "heatsink/base/hash.h"
#include "heatsink/command/catalog.h"
#include "heatsink/proxy/request/request.h"
#include "heatsink/report/hot_row.h"
#include "heatsink/report/shown.h"

namespace heatsink::proxy {
namespace {

using report::SlowRequest;
using report::SlowRequests;

// Late replies that come within this time of the first are of one stall.
constexpr Millis kStallSpread{2};
constexpr size_t kMostSuspects = 3;
constexpr std::chrono::hours kLargeKeptFor{1};

bool may_go_to_several_shards(const command::Call& call) {
  using enum command::Route;
  const command::Route route = call.spec().route;
  if (call.key_count() > 0) return call.key_count() > 1 && call.spec().splits();
  return route != kByKeys && route != kEval && route != kEvalSha;
}

Duration expected_time(const SlowLog::Note& note) {
  return Micros(static_cast<int64_t>(note.expected_micros));
}

uint64_t id_of(const SlowLog::Note& note) {
  return hash_bytes(note.key.value_or(""),
                    scramble(note.spec->number) + static_cast<uint64_t>(note.db));
}

}  // namespace

std::optional<routing::ShardId> SlowLog::shard_of(std::span<const command::Call> calls,
                                                  const resp::Lane& lane) const {
  if (only_shard_ || calls.empty()) return only_shard_;
  const auto keyed = std::ranges::find_if(calls, &command::Call::key_count);
  const command::Call& call = keyed != calls.end() ? *keyed : calls.front();
  if (may_go_to_several_shards(call)) return std::nullopt;
  return backends_.shard_of(call, lane, {});
}

[[gnu::noinline]] void SlowLog::follow(Request& request) {
  const bool is_plain =
      request.seen() == nullptr && request.bundle() == nullptr && !may_be_slow(request.call());
  if (is_plain || request.call().blocks() || request.access.client_id == 0) return;
  request.departure = {clock_.now(), shard_of(request.calls(), request.access.lane)};
}

// Few requests come this far, so it is only now that their bytes are scanned again.
SlowLog::Note SlowLog::note_of(const Request& request) {
  resp::RequestScanner().scan(request.bytes.view(), space_);
  const command::Call scanned(request.spec, space_.request);
  const auto calls = request.bundle() != nullptr ? request.calls() : std::span(&scanned, 1);
  const auto keyed = std::ranges::find_if(calls, &command::Call::key_count);
  Note note{.spec = &request.spec,
            .may_be_slow = std::ranges::any_of(calls, may_be_slow),
            .db = request.db,
            .shard = request.departure ? request.departure->shard
                                         : shard_of(calls, resp::Lane(request.db)),
            .client_id = request.access.client_id,
            .ticket = request.access.ticket,
            .expected_micros = request.seen() != nullptr ? request.seen()->forecast.micros : 0};
  // With a few bytes to spare, so that a cut shows and splits no character.
  if (keyed != calls.end()) note.key = keyed->key(0).substr(0, report::Label::kShownKeyBytes + 4);
  return note;
}

[[gnu::noinline]] void SlowLog::on_reply(const Request& request, const resp::Reply& reply) {
  const Time now = clock_.now();
  const auto round_trip =
      request.departure ? std::optional(now - request.departure->time) : std::nullopt;
  if (request.access.client_id == 0 || request.outcome == Request::Outcome::kHit) return;
  if (is_large(reply)) add_large(note_of(request), reply.bytes.size(), round_trip);
  if (round_trip.value_or(Duration::zero()) < SlowRequests::kSlowFrom) return;

  if (now - stall_ended_ > kStallSpread) end_stall();
  const ShardTimes& times = shards_[request.departure->shard];
  const Duration own = std::min(*round_trip - times.network, now - times.stalled_until);
  if (own < SlowRequests::kSlowFrom) return;
  Note note = note_of(request);
  if (!note.may_be_slow && !is_large(reply)) return;
  if (stalled_++ == 0) stall_ended_ = now;
  stall_cost_ += expected_time(note);
  Suspect suspect{std::move(note), *round_trip, own, reply.bytes.size(), reply.unanswered};
  const auto place = std::ranges::find_if(
      suspects_, [&](const Suspect& other) { return is_likelier(suspect, other); });
  if (place == suspects_.end() && suspects_.size() == kMostSuspects) return;
  suspect.client = identify(suspect.note);  // It may leave as soon as it has its reply.
  suspects_.insert(place, std::move(suspect));
  if (suspects_.size() > kMostSuspects) suspects_.pop_back();
}

// A request that is known to be costly comes first, and then a large reply. Of the rest, a rare
// command is likelier than one that is sent all the time and is usually quick.
bool SlowLog::is_likelier(const Suspect& one, const Suspect& other) const {
  const auto rank = [this](const Suspect& suspect) {
    return std::tuple(static_cast<int64_t>(suspect.note.expected_micros / 1000),
                      suspect.reply_bytes / SlowRequests::kLargeFrom,
                      ~counters_.calls_of[suspect.note.spec->counter], suspect.own);
  };
  return rank(one) > rank(other);
}

void SlowLog::on_timed(hot::Ticket ticket, Duration taken) {
  for (Suspect& suspect : suspects_) {
    if (suspect.note.ticket == ticket) suspect.redis_time = taken;
  }
}

void SlowLog::end_stall() {
  const auto cost_of = [](const Suspect& suspect) {
    return suspect.redis_time.value_or(expected_time(suspect.note));
  };
  Duration longest{};
  for (const Suspect& suspect : suspects_) {
    longest = std::max(longest, suspect.own);
    stall_cost_ += cost_of(suspect) - expected_time(suspect.note);
  }
  const bool is_explained = 2 * stall_cost_ >= longest;
  for (const Suspect& suspect : suspects_) {
    // The time that a large reply spends on the wire doesn't show in Redis's.
    const bool is_cleared = suspect.redis_time && suspect.reply_bytes < SlowRequests::kLargeFrom;
    if (cost_of(suspect) >= SlowRequests::kSlowFrom || 2 * cost_of(suspect) >= longest) {
      add_slow(suspect, 1);
    } else if (!is_explained && !is_cleared) {
      add_slow(suspect, stalled_);
    }
    for (auto& [shard, times] : shards_) {
      if (!suspect.note.shard || shard == suspect.note.shard) times.stalled_until = stall_ended_;
    }
  }
  suspects_.clear();
  stalled_ = 0;
  stall_cost_ = {};
}

void SlowLog::add_slow(const Suspect& suspect, uint32_t among) {
  SlowRequest entry = describe(suspect.note, suspect.reply_bytes);
  entry.client = suspect.client;
  entry.id = hash_bytes(entry.client.name, entry.id);
  entry.at = stall_ended_;
  entry.round_trip = suspect.round_trip;
  entry.redis_time = suspect.redis_time;
  entry.among = among;
  entry.unanswered = suspect.unanswered;
  // Otherwise one storm would push out all else.
  if (const auto earlier = std::ranges::find(slow_, entry.id, &SlowRequest::id);
      earlier != slow_.end()) {
    entry.count += earlier->count;
    slow_.erase(earlier);
  }
  if (slow_.size() == kMostSlow) slow_.erase(slow_.begin());
  slow_.push_back(std::move(entry));
  published_ = nullptr;
}

void SlowLog::add_large(const Note& note, size_t reply_bytes, std::optional<Duration> round_trip) {
  const uint64_t id = id_of(note);
  auto place = std::ranges::find_if(large_, [&](const SlowRequest& old) { return old.id == id; });
  if (place != large_.end() && place->id == id && reply_bytes <= place->reply_bytes) {
    // A storm of them must not cost an entry each.
    if (clock_.now() - place->at < Seconds(1) || reply_bytes < place->reply_bytes) return;
  } else if (place == large_.end() && large_.size() < kMostLarge) {
    place = large_.emplace(place);
  } else if (place == large_.end()) {
    place = std::ranges::min_element(large_, {},
                                     [](const SlowRequest& old) { return old.reply_bytes; });
    if (reply_bytes <= place->reply_bytes) return;
  }
  *place = describe(note, reply_bytes);
  place->client = identify(note);
  place->round_trip = round_trip;
  published_ = nullptr;
}

report::Requester SlowLog::identify(const Note& note) const {
  return identify_ ? identify_(note.client_id) : report::Requester{note.client_id};
}

SlowRequest SlowLog::describe(const Note& note, size_t reply_bytes) const {
  SlowRequest entry{.id = id_of(note),
                    .at = clock_.now(),
                    .command = command::shown_name(*note.spec),
                    .db = note.db,
                    .reply_bytes = reply_bytes};
  if (note.key) entry.key = report::shown(*note.key, report::Label::kShownKeyBytes);
  if (note.shard) entry.backend = backends_.name_of(*note.shard);
  return entry;
}

void SlowLog::tick(const routing::ShardIds& shards) {
  only_shard_ = shards.size() == 1 ? std::optional(*shards.begin()) : std::nullopt;
  std::erase_if(shards_,
                [&](const auto& entry) { return entry.first && !shards.contains(*entry.first); });
  Duration& slowest = shards_[std::nullopt].network = {};
  for (const routing::ShardId shard : shards) {
    slowest = std::max(slowest, shards_[shard].network = backends_.network_time(shard));
  }
  if (clock_.now() - stall_ended_ > kStallSpread) end_stall();
  space_.shrink();
  const auto is_old = [this](const SlowRequest& old) {
    return clock_.now() - old.at > kLargeKeptFor;
  };
  if (std::erase_if(large_, is_old) > 0) published_ = nullptr;
}

std::shared_ptr<const SlowRequests> SlowLog::entries() {
  if (published_) return published_;
  return published_ = std::make_shared<const SlowRequests>(SlowRequests{slow_, large_});
}

}  // namespace heatsink::proxy
