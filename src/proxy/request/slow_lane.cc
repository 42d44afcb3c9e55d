#include "heatsink/proxy/request/slow_lane.h"

namespace heatsink::proxy {
namespace {

constexpr Millis kBeyondRoundTrip{1};
// A request is sent this long before Redis is expected to be ready for it.
constexpr Micros kLead{300};
constexpr Millis kOverdueAfter{50};
// A group that has had less than its share may go ahead of the others by this much. So a light one
// doesn't wait for a round of all the heavy ones.
constexpr Millis kMostCredit{1};
constexpr size_t kMostBytesInFlight = size_t{4} << 20;

}  // namespace

SlowLane::Leave::Leave(Shard& at, const Demand& its_demand)
    : shard(at), demand(its_demand), era(at.era) {
  shard.time_in_flight += demand.time;
  shard.bytes_in_flight += demand.bytes;
  shard.busy_until = std::max(shard.busy_until, shard.lane.clock_.now()) + demand.time;
  ++shard.passes;
}

SlowLane::Leave::~Leave() {
  --shard.passes;
  if (era != shard.era) return;
  shard.time_in_flight -= demand.time;
  shard.bytes_in_flight -= demand.bytes;
  shard.busy_until = std::min(shard.busy_until, shard.lane.clock_.now() + shard.time_in_flight);
  shard.lane.give_turns(shard);
}

void SlowLane::forget_all_but(const routing::ShardIds& servers) {
  for (auto& [id, shard] : shards_) {
    if (!servers.contains(id)) let_all_through(id);
  }
  std::erase_if(shards_, [&](const auto& entry) {
    return !servers.contains(entry.first) && entry.second.passes == 0;
  });
}

// When one more may be sent. The latest time of all means that a reply must come first.
Time SlowLane::room_at(const Shard& shard) {
  if (shard.time_in_flight == Duration::zero()) return {};
  const bool is_full = shard.time_in_flight >= shard.round_trip + kBeyondRoundTrip ||
                       shard.bytes_in_flight >= kMostBytesInFlight;
  return is_full ? Time::max() : shard.busy_until - kLead;
}

bool SlowLane::has_room(routing::ShardId shard) {
  return at(shard).queue.empty() && room_at(at(shard)) <= clock_.now();
}

void SlowLane::enqueue(Waiter& waiter, const Demand& demand) {
  Shard& shard = at(demand.shard);
  Duration& next_place = shard.next_place_of_group[demand.group % shard.next_place_of_group.size()];
  if (shard.queue.empty()) next_place = std::min(next_place, shard.served);
  waiter.waits_at_ = &shard;
  waiter.place_ = {std::max(next_place, shard.served - kMostCredit), ++enqueued_};
  next_place = waiter.place_.first + demand.time;
  shard.queue.emplace(waiter.place_, Waiting{&waiter, demand});
  give_turns(shard);
}

void SlowLane::give_due_turns() {
  for (auto& [id, shard] : shards_) give_turns(shard);
}

void SlowLane::give_turns(Shard& shard) {
  while (!shard.queue.empty()) {
    const Time room = room_at(shard);
    if (room == Time::max()) return;
    if (room > clock_.now()) return ring_at_(room);
    shard.served = std::max(shard.served, shard.queue.begin()->first.first);
    wake_first(shard);
  }
}

void SlowLane::wake_first(Shard& shard) {
  const auto [waiter, demand] = shard.queue.extract(shard.queue.begin()).mapped();
  waiter->waits_at_ = nullptr;
  waiter->pass_ = issue(demand);
  waiter->on_turn();
}

void SlowLane::write_off_overdue(routing::ShardId id) {
  Shard& shard = at(id);
  if (shard.time_in_flight == Duration::zero() ||
      clock_.now() < shard.busy_until + shard.time_in_flight + shard.round_trip + kOverdueAfter)
    return;
  ++shard.era;
  shard.time_in_flight = {};
  shard.bytes_in_flight = 0;
  give_turns(shard);
}

void SlowLane::let_all_through(routing::ShardId shard) {
  while (waiting(shard) > 0) wake_first(at(shard));
}

}  // namespace heatsink::proxy
