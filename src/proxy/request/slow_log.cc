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

}  // namespace

std::optional<routing::ShardId> SlowLog::shard_of(std::span<const command::Call> calls,
                                                  const resp::Lane& lane) const {
  if (backends_.topology.shards().size() == 1) return backends_.topology.shards().front().id();
  if (calls.empty()) return std::nullopt;
  const auto keyed = std::ranges::find_if(calls, &command::Call::key_count);
  const command::Call& call = keyed != calls.end() ? *keyed : calls.front();
  if (may_go_to_several_shards(call)) return std::nullopt;
  return backends_.shard_of(call, lane);
}

[[gnu::noinline]] void SlowLog::follow(Request& request) {
  const bool is_suspect = std::ranges::any_of(request.calls(), may_be_slow);
  if ((!is_suspect && request.seen() == nullptr && request.bundle() == nullptr) ||
      request.call().blocks())
    return;
  request.departure = {clock_.now(), shard_of(request.calls(), request.access.lane), is_suspect};
}

// Few requests come this far, so it is only now that their bytes are scanned again.
SlowRequest SlowLog::describe(const Request& request, const resp::Reply& reply) {
  resp::RequestScanner().scan(request.bytes.view(), space_);
  const command::Call scanned(request.spec, space_.request);
  const auto calls = request.bundle() != nullptr ? request.calls() : std::span(&scanned, 1);
  const uint64_t client = request.access.client_id;
  SlowRequest entry{.at = clock_.now(),
                    .command = command::shown_name(request.spec),
                    .db = request.db,
                    .client = identify_ ? identify_(client) : report::Requester{client},
                    .reply_bytes = reply.bytes.size(),
                    .unanswered = reply.unanswered};
  if (const auto keyed = std::ranges::find_if(calls, &command::Call::key_count);
      keyed != calls.end())
    entry.key = report::shown(keyed->key(0), report::Label::kShownKeyBytes);
  entry.id = hash_bytes(entry.key.value_or(""),
                        scramble(request.spec.number) + static_cast<uint64_t>(request.db));
  if (request.departure) entry.round_trip = clock_.now() - request.departure->time;
  if (const auto shard =
          request.departure ? request.departure->shard : shard_of(calls, resp::Lane(request.db)))
    entry.backend = backends_.name_of(*shard);
  return entry;
}

[[gnu::noinline]] void SlowLog::on_reply(const Request& request, const resp::Reply& reply) {
  if (request.access.client_id == 0 || request.outcome == Request::Outcome::kHit) return;
  if (is_large(reply)) add_large(describe(request, reply));
  if (!request.departure || (!request.departure->may_be_slow && !is_large(reply))) return;
  const Time now = clock_.now();
  const Duration round_trip = now - request.departure->time;
  if (round_trip < SlowRequests::kSlowFrom) return;

  if (now - stall_ended_ > kStallSpread) end_stall();
  const ShardTimes& times = shards_[request.departure->shard];
  const Duration own = std::min(round_trip - times.network, now - times.stalled_until);
  if (own < SlowRequests::kSlowFrom) return;
  if (stalled_++ == 0) stall_ended_ = now;
  const Micros expected(
      request.seen() != nullptr ? static_cast<int64_t>(request.seen()->forecast.micros) : 0);
  stall_cost_ += expected;
  Suspect suspect{request.spec.counter,
                  request.departure->shard,
                  request.access.ticket,
                  expected,
                  own,
                  {.reply_bytes = reply.bytes.size()}};
  const auto place = std::ranges::find_if(
      suspects_, [&](const Suspect& other) { return is_likelier(suspect, other); });
  if (place == suspects_.end() && suspects_.size() == kMostSuspects) return;
  suspect.entry = describe(request, reply);  // Its client may leave as soon as it has its reply.
  suspects_.insert(place, std::move(suspect));
  if (suspects_.size() > kMostSuspects) suspects_.pop_back();
}

// A request that is known to be costly comes first, and then a large reply. Of the rest, a rare
// command is likelier than one that is sent all the time and is usually quick.
bool SlowLog::is_likelier(const Suspect& one, const Suspect& other) const {
  const auto rank = [this](const Suspect& suspect) {
    return std::tuple(suspect.expected / Millis(1),
                      suspect.entry.reply_bytes / SlowRequests::kLargeFrom,
                      ~counters_.calls_of[suspect.counter], suspect.own);
  };
  return rank(one) > rank(other);
}

void SlowLog::on_timed(hot::Ticket ticket, Duration taken) {
  for (Suspect& suspect : suspects_) {
    if (suspect.ticket == ticket) suspect.entry.redis_time = taken;
  }
}

void SlowLog::end_stall() {
  const auto cost_of = [](const Suspect& suspect) {
    return suspect.entry.redis_time.value_or(suspect.expected);
  };
  Duration longest{};
  for (const Suspect& suspect : suspects_) {
    longest = std::max(longest, suspect.own);
    stall_cost_ += cost_of(suspect) - suspect.expected;
  }
  const bool is_explained = 2 * stall_cost_ >= longest;
  for (const Suspect& suspect : suspects_) {
    // The time that a large reply spends on the wire doesn't show in Redis's.
    const bool is_cleared =
        suspect.entry.redis_time && suspect.entry.reply_bytes < SlowRequests::kLargeFrom;
    if (cost_of(suspect) >= SlowRequests::kSlowFrom || 2 * cost_of(suspect) >= longest) {
      add_slow(suspect.entry, 1);
    } else if (!is_explained && !is_cleared) {
      add_slow(suspect.entry, stalled_);
    }
    for (auto& [shard, times] : shards_) {
      if (!suspect.shard || shard == suspect.shard) times.stalled_until = stall_ended_;
    }
  }
  suspects_.clear();
  stalled_ = 0;
  stall_cost_ = {};
}

void SlowLog::add_slow(SlowRequest entry, uint32_t among) {
  entry.id = hash_bytes(entry.client.name, entry.id);
  entry.at = stall_ended_;
  entry.among = among;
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

void SlowLog::add_large(SlowRequest entry) {
  auto place = std::ranges::find(large_, entry.id, &SlowRequest::id);
  if (place == large_.end())
    place = large_.size() < kMostLarge
                ? large_.emplace(place)
                : std::ranges::min_element(large_, {}, &SlowRequest::reply_bytes);
  // A storm of them must not cost a new list each.
  const bool is_due_again = place->id == entry.id && entry.at - place->at >= Seconds(1);
  if (entry.reply_bytes < place->reply_bytes + (is_due_again ? 0 : 1)) return;
  *place = std::move(entry);
  published_ = nullptr;
}

void SlowLog::tick() {
  const routing::Topology& topology = backends_.topology;
  std::erase_if(shards_, [&](const auto& entry) {
    return entry.first && topology.find_shard(*entry.first) == nullptr;
  });
  Duration& slowest = shards_[std::nullopt].network = {};
  for (const routing::Shard& shard : topology.shards())
    slowest = std::max(slowest, shards_[shard.id()].network = shard.primary().network_time());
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
