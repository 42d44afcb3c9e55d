#include "simulation/fake_redis.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include "heatsink/backend/completion.h"
#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/merges.h"
#include "heatsink/routing/fanout/path.h"
#include "heatsink/routing/topology/shard.h"

namespace heatsink::simulation {

FakeRedis::FakeRedis(Dice& dice, TurnClock& clock, routing::Topology& placement,
                     std::function<void(std::optional<std::string_view>)> on_change)
    : Backends(placement),
      dice_(dice),
      clock_(clock),
      on_change_(std::move(on_change)),
      can_track_(dice.chance(80)),
      cheap_micros_(dice.chance(70) ? 1 : 300),
      costly_percent_(dice.chance(50) ? 0 : dice.below(100)) {}

FakeRedis::Connection& FakeRedis::connection(routing::ShardId shard, const resp::Lane& lane,
                                             const routing::Links* links) {
  if (links != nullptr) return others_.emplace_back(Connection{shard, lane});
  for (Connection& known : shared_) {
    if (known.shard == shard && known.lane == lane) return known;
  }
  return shared_.emplace_back(Connection{shard, lane});
}

FakeRedis::Connection& FakeRedis::any_connection() {
  const auto is_idle = [](const Connection& one) {
    return one.outbound.empty() && one.inbound.empty();
  };
  others_.remove_if(is_idle);
  if (!others_.empty() && dice_.chance(15)) return dice_.any_of(others_);
  Connection* chosen = &dice_.any_of(shared_);
  for (size_t i = 0; i < shared_.size() && is_idle(*chosen); ++i) chosen = &dice_.any_of(shared_);
  return *chosen;
}

// Each shard gets its own keys, and answers with one number.
void FakeRedis::send(const command::Call& call, const resp::Lane& lane, routing::Detour detour,
                     backend::Completion done) {
  std::vector<routing::ShardId> homes;
  std::map<routing::ShardId, std::array<bool, kKeys>> names;
  for (size_t i = 0; i < (call.key_count() > 0 ? call.key_count() : kKeys); ++i) {
    const size_t key = call.key_count() > 0 ? number_of(call.key(i)) : i;
    auto& named = names[homes.emplace_back(key < kKeys ? home_of(key) : shard_of(call.key(i), 0))];
    if (key < kKeys) named[key] = true;
  }
  routing::Gather parts(std::move(done), [homes, names](routing::Replies replies) {
    resp::Writer out;
    out.array(homes.size());
    for (const routing::ShardId home : homes)
      out.append(replies[std::distance(names.begin(), names.find(home))]);
    return out.share();
  });
  const bool untracked = std::exchange(next_is_untracked_, false);
  for (const auto& [shard, named] : names) {
    Message message{.done = parts.part(),
                    .sent = clock_.now(),
                    .scope = lane.scope(),
                    .names = named,
                    .spec = &call.spec(),
                    .untracked = untracked};
    if (detour.batch != nullptr) {
      in_batch_.emplace_back(shard, std::move(message));
    } else {
      connection(shard, lane, detour.links).outbound.push_back(std::move(message));
    }
  }
}

// Behind each of its commands goes a TIME, whose reply shows that the command has been answered.
void FakeRedis::send(routing::Batch& /*batch*/, const resp::Lane& lane, routing::Links* links,
                     backend::Completion done) {
  routing::Gather ends(std::move(done), routing::first_reply);
  for (auto& [shard, message] : std::exchange(in_batch_, {})) {
    std::deque<Message>& outbound = connection(shard, lane, links).outbound;
    outbound.push_back(std::move(message));
    outbound.push_back({ends.part(), clock_.now()});
  }
}

bool FakeRedis::track(std::string_view /*key*/, const resp::Lane& /*lane*/) {
  next_is_untracked_ = can_track_ && !feed_seems_up_;
  return !next_is_untracked_;
}

void FakeRedis::ask_lifetime(std::string_view key, const resp::Lane& lane,
                             backend::Completion done) {
  connection(shard_of(key, 0), lane, nullptr)
      .outbound.push_back({std::move(done), clock_.now(), number_of(key)});
}

void FakeRedis::ask_time(routing::ShardId shard, const resp::Lane& lane, routing::Links* links,
                         backend::Completion done) {
  connection(shard, lane, links).outbound.push_back({std::move(done), clock_.now()});
}

// A fill's commands arrive together, so Redis runs them together.
void FakeRedis::execute_one() {
  Connection& chosen = any_connection();
  if (chosen.lane.track() == slow_track_ && dice_.chance(90)) return;
  if (clock_.now() < chosen.stalled_until) return;
  expire_keys();
  while (!chosen.outbound.empty()) {
    const command::Spec* next = chosen.outbound.front().spec;
    if (pauses_writes && next != nullptr && next->changes_keys()) return;
    Message& message = chosen.inbound.emplace_back(std::move(chosen.outbound.front()));
    chosen.outbound.pop_front();
    execute(chosen.shard, message);
    if (message.spec != nullptr) return;
  }
}

void FakeRedis::execute(routing::ShardId shard, Message& message) {
  if (message.lifetime_of) {
    Time end = Time::max();
    if (*message.lifetime_of < kKeys) {
      keys_[*message.lifetime_of].tracked |= can_track_;
      end = keys_[*message.lifetime_of].ends.back();
    }
    message.reply =
        resp::Header(
            ':', end == Time::max() ? -1 : std::chrono::floor<Millis>(end - clock_.now()).count())
            .view();
    return;
  }
  if (message.spec == nullptr) {
    message.reply =
        resp::command({std::to_string(micros_ / 1'000'000), std::to_string(micros_ % 1'000'000)});
    return;
  }
  micros_ += hash_bytes(message.spec->name, costly_percent_) % 100 < costly_percent_
                 ? 1500
                 : cheap_micros_;
  const bool writes = message.spec->changes_keys();
  for (size_t key = 0; key < kKeys && writes; ++key) {
    if (message.names[key] || (message.spec->has(command::kRunsCode) && home_of(key) == shard))
      write(key, message.names[key]);
  }
  message.outcome = outcomes_.size();
  outcomes_.push_back({{keys_[0].version, keys_[1].version}, message.untracked, message.scope});
  message.reply = !writes && dice_.chance(2)
                      ? "-ERR at random\r\n"
                      : resp::Header(':', static_cast<int64_t>(message.outcome)).view();
}

void FakeRedis::write(size_t key, bool declared) {
  Key& state = keys_[key];
  ++state.version;
  state.declared.push_back(declared);
  state.ends.push_back(dice_.chance(20) ? clock_.now() + Millis(1 + dice_.below(40)) : Time::max());
  state.replaced.push_back(clock_.now());
  if (std::exchange(state.tracked, false) && feed_is_up_) notices_[home_of(key)].push_back({key});
}

// As in Redis, a key may be gone for a while before anyone is told.
void FakeRedis::expire_keys() {
  for (size_t key = 0; key < kKeys; ++key) {
    if (keys_[key].ends.back() <= clock_.now()) write(key, false);
  }
}

void FakeRedis::deliver_one(uint64_t step) {
  Connection& chosen = any_connection();
  for (bool more = true; more && !chosen.inbound.empty();) {
    Message message = std::move(chosen.inbound.front());
    chosen.inbound.pop_front();
    more = message.spec == nullptr && dice_.chance(80);
    outcomes_[message.outcome].delivered_at = step;
    if (message.spec != nullptr && message.spec->only_reads())
      slowest_reply_ = std::max(slowest_reply_, clock_.now() - message.sent);
    std::move(message.done).answer({message.reply});
  }
}

void FakeRedis::deliver_invalidation() {
  std::erase_if(notices_, [](const auto& entry) { return entry.second.empty(); });
  if (notices_.empty() || (!feed_is_up_ && feed_seems_up_)) return;
  std::deque<Notice>& of_shard = dice_.any_of(notices_).second;
  Notice notice = std::move(of_shard.front());
  of_shard.pop_front();
  if (notice.caught_up) return std::move(*notice.caught_up).answer({resp::kOk});
  on_change_(notice.key == 0 ? "a" : "b");
}

Time FakeRedis::silent_since(routing::ShardId shard, const resp::Lane& lane) const {
  for (const Connection& known : shared_) {
    if (known.shard == shard && known.lane == lane && !known.outbound.empty())
      return known.outbound.front().sent;
  }
  return Time::max();
}

// A shared connection for reads sends its requests again, as backend::Journal has it do.
void FakeRedis::lose_connection() {
  Connection& chosen = any_connection();
  const bool is_shared =
      std::ranges::any_of(shared_, [&](const Connection& one) { return &one == &chosen; });
  if (!is_shared || chosen.lane.track() != resp::Track::kReads || dice_.chance(30))
    return lose(chosen);
  for (Key& key : keys_) key.tracked = false;
  on_change_(std::nullopt);
  for (; !chosen.inbound.empty(); chosen.inbound.pop_back()) {
    if (const command::Spec* spec = chosen.inbound.back().spec;
        spec != nullptr && spec->changes_keys())
      throw std::logic_error("a write was sent twice");
    chosen.outbound.push_front(std::move(chosen.inbound.back()));
  }
}

void FakeRedis::lose(Connection& connection) {
  // Redis forgets what that connection was tracking; others' share of it is lost too, at worst.
  for (Key& key : keys_) key.tracked = false;
  has_lost_a_connection_ = true;
  if (dice_.chance(30)) clock_.set(clock_.now() + Millis(400));  // It took a timeout to notice.
  on_change_(std::nullopt);
  Connection lost = std::exchange(connection, {connection.shard, connection.lane});
  for (auto* queue : {&lost.inbound, &lost.outbound}) {
    for (Message& message : *queue)
      std::move(message.done).answer(resp::Reply::failure("-ERR lost\r\n"));
  }
}

void FakeRedis::lose_everything() {
  for (size_t left = shared_.size(); left > 0; --left) lose(shared_[left - 1]);  // More may come.
  for (Connection& each : others_) lose(each);
  notices_.clear();
}

void FakeRedis::disturb_invalidations() {
  if (!can_track_ || (feed_is_up_ && dice_.chance(80))) return;
  if (feed_is_up_) {
    feed_is_up_ = false;
  } else if (feed_seems_up_) {
    feed_seems_up_ = false;
    on_change_(std::nullopt);
    notices_.clear();
  } else {
    feed_is_up_ = feed_seems_up_ = true;
  }
}

void FakeRedis::replace_connections() {
  for (Connection& each : shared_) {
    // What is on an old connection may run long after what is sent on the new one.
    if (each.lane.track() == resp::Track::kMixed) each.stalled_until = clock_.now() + Millis(200);
    others_.push_back(std::exchange(each, {each.shard, each.lane}));
  }
}

bool FakeRedis::has_told_all(size_t key) const {
  return can_track_ && feed_is_up_ == feed_seems_up_ &&
         (!notices_.contains(home_of(key)) ||
          std::ranges::count(notices_.at(home_of(key)), key, &Notice::key) == 0);
}

}  // namespace heatsink::simulation
