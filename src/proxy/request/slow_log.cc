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

// Redis answers one connection after another, and may be descheduled in between. So a late reply
// belongs to the last stall unless there has been time for another stall since.
constexpr Duration kStallSpread = SlowRequests::kSlowFrom;
constexpr size_t kMostInquiriesOut = 4;
constexpr std::chrono::hours kLargeKeptFor{1};

bool may_go_to_several_shards(const command::Call& call) {
  using enum command::Route;
  const command::Route route = call.spec().route;
  if (call.key_count() > 0) return call.key_count() > 1 && call.spec().splits();
  return route != kByKeys && route != kEval && route != kEvalSha;
}

// The key to show: for an MGET, the one with the largest value, and for any other call, the first.
size_t telling_key(const command::Call& call, const resp::Reply& reply) {
  if (call.spec().name != "mget" || !reply.bytes.starts_with('*')) return 0;
  std::pair<size_t, size_t> largest;
  std::string_view values = resp::elements_of(reply.bytes);
  for (size_t i = 0; i < call.key_count() && !values.empty(); ++i) {
    if (const size_t size = resp::take_value(values).size(); size > largest.first)
      largest = {size, i};
  }
  return largest.second;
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
  std::optional<routing::ShardId> shard =
      request.departure ? request.departure->shard : shard_of(calls, resp::Lane(request.db));
  for (const command::Call& call : calls) entry.keys += call.key_count();
  if (const auto keyed = std::ranges::find_if(calls, &command::Call::key_count);
      keyed != calls.end()) {
    const std::string_view key = keyed->key(is_large(reply) ? telling_key(*keyed, reply) : 0);
    entry.key = report::shown(key, report::Label::kShownKeyBytes);
    entry.is_key_cut = key.size() > report::Label::kShownKeyBytes;
    const routing::ShardId home = backends_.shard_of(key, request.db);
    const auto is_elsewhere = [home](const routing::Shard& other) { return other.id() != home; };
    if (!shard && (is_large(reply) || !backends_.any_shard_of(*keyed, request.db, is_elsewhere)))
      shard = home;
  }
  entry.id = hash_bytes(entry.key.value_or(""),
                        scramble(request.spec.number) + static_cast<uint64_t>(request.db));
  if (request.departure) entry.round_trip = clock_.now() - request.departure->time;
  if (shard) entry.backend = backends_.name_of(*shard);
  return entry;
}

// Call it right after describe().
std::vector<uint64_t> SlowLog::marks_of(const Request& request) const {
  const command::Call scanned(request.spec, space_.request);
  return Stall::marks_of(request.bundle() != nullptr ? request.calls() : std::span(&scanned, 1));
}

[[gnu::noinline]] void SlowLog::on_reply(const Request& request, const resp::Reply& reply) {
  if (request.access.client_id == 0 || request.outcome == Request::Outcome::kHit) return;
  if (is_large(reply)) add_large(describe(request, reply));
  if (!request.departure || (!request.departure->may_be_slow && !is_large(reply))) return;
  const Time now = clock_.now();
  const Duration round_trip = now - request.departure->time;
  if (round_trip < SlowRequests::kSlowFrom) return;

  if (now - stall_ended_ >= kStallSpread) end_stall();
  const ShardTimes& times = shards_[request.departure->shard];
  const Duration own = std::min(round_trip - times.network, now - times.stalled_until);
  if (own < SlowRequests::kSlowFrom) return;
  if (stall_.empty()) stall_ended_ = now;
  const hot::Forecast cost = request.seen() != nullptr ? request.seen()->forecast : hot::Forecast();
  Stall::Suspect* suspect = stall_.add({request.departure->shard,
                                        request.access.ticket,
                                        Micros(static_cast<int64_t>(cost.micros)),
                                        cost.is_costly_on_its_key,
                                        own - (now - stall_ended_),
                                        {.reply_bytes = reply.bytes.size()}});
  if (suspect == nullptr) return;
  suspect->entry = describe(request, reply);  // Its client may leave as soon as it has its reply.
  suspect->marks = marks_of(request);
}

void SlowLog::end_stall() {
  if (stall_.empty()) return;
  routing::ShardIds involved;
  for (const Stall::Suspect& suspect : stall_.suspects()) {
    for (auto& [shard, times] : shards_) {
      if (suspect.shard && shard != suspect.shard) continue;
      times.stalled_until = stall_ended_;
      if (shard) involved.insert(*shard);
    }
  }

  const auto stall = std::make_shared<Stall>(std::exchange(stall_, {}));
  const auto is_certain = [](const SlowRequest& cause) {
    return cause.unanswered || (cause.redis_time && !cause.backend.empty());
  };
  if (std::ranges::all_of(stall->causes(), is_certain) || involved.empty() ||
      inquiries_out_ >= kMostInquiriesOut)
    return add_slow(stall->causes());
  ++inquiries_out_;
  const auto owed = std::make_shared<size_t>(involved.size());
  for (const routing::ShardId shard : involved) {
    backends_.ask_slow_log(shard, [this, stall, owed, name = backends_.name_of(shard),
                                   at = unix_ms()](const resp::Reply& reply) {
      stall->read_slow_log(reply.bytes, name, at);
      if (--*owed > 0) return;
      --inquiries_out_;
      add_slow(stall->causes());
    });
  }
}

void SlowLog::add_slow(std::vector<SlowRequest> entries) {
  for (SlowRequest& entry : entries) {
    entry.id = hash_bytes(entry.client.name, entry.id);
    // Repeats share one entry. Otherwise one storm would push out all else.
    if (const auto earlier = std::ranges::find(slow_, entry.id, &SlowRequest::id);
        earlier != slow_.end()) {
      entry.count += earlier->count;
      slow_.erase(earlier);
    }
    if (slow_.size() == kMostSlow) slow_.erase(slow_.begin());
    slow_.push_back(std::move(entry));
    published_ = nullptr;
  }
}

void SlowLog::add_large(SlowRequest entry) {
  auto place = std::ranges::find(large_, entry.id, &SlowRequest::id);
  if (place == large_.end())
    place = large_.size() < kMostLarge
                ? large_.emplace(place)
                : std::ranges::min_element(large_, {}, &SlowRequest::reply_bytes);
  // A storm of large replies must not cost a new list for each.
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
  if (clock_.now() - stall_ended_ >= kStallSpread) end_stall();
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
