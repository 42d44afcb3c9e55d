#pragma once

#include <array>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/backend/completion.h"
#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/proxy/request/backends.h"
#include "heatsink/resp/lane.h"
#include "heatsink/routing/fanout/path.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/shard.h"
#include "heatsink/routing/topology/topology.h"
#include "simulation/dice.h"

namespace heatsink::simulation {

// Only the keys "a" and "b" hold anything, and what they hold is a version number.
constexpr size_t kKeys = 2;
using Versions = std::array<int, kKeys>;

// The shards and the network to them. Each step of a request's journey happens when it is called
// for. A reply is an array with a number for each key, or for both if the command names none. The
// number is that of an Outcome. A script also writes "b" if its shard has that, without declaring
// it.
class FakeRedis final : public proxy::Backends {
 public:
  struct Key {
    int version = 0;
    std::vector<bool> declared{false};    // For each version, whether heatsink saw its write.
    std::vector<Time> ends{Time::max()};  // When each version expires.
    std::vector<Time> replaced;           // When each was followed by the next.
    bool tracked = false;
  };
  // What running one command found, or left.
  struct Outcome {
    Versions versions{};
    bool untracked = false;              // It is a fill that Redis could not be asked to track.
    uint64_t scope = 0;                  // Of the lane that it came by.
    uint64_t delivered_at = UINT64_MAX;  // The step in which its reply reached heatsink.
  };

  // `on_change` is given each invalidation, and nothing if any key may have changed.
  FakeRedis(Dice& dice, TurnClock& clock, routing::Topology& placement,
            std::function<void(std::optional<std::string_view>)> on_change);

  void execute_one();
  void deliver_one(uint64_t step);
  void deliver_invalidation();
  void write_directly() { write(dice_.below(kKeys), false); }
  void expire_keys();
  void lose_connection();
  void lose_everything();
  // In turn: the invalidations' connection breaks, heatsink notices, and it is set up again.
  void disturb_invalidations();
  // The same server under another address: new connections, while the old ones still answer.
  void replace_connections();

  const Key& key(size_t i) const { return keys_[i]; }
  const Outcome& outcome(size_t number) const { return outcomes_[number]; }
  // Whether heatsink has heard of every change to the key that it was to hear of.
  bool has_told_all(size_t key) const;
  bool has_keys_together() const { return home_of(0) == home_of(1); }
  bool has_lost_a_connection() const { return has_lost_a_connection_; }
  Duration slowest_reply() const { return slowest_reply_; }

  // As under CLIENT PAUSE WRITE: a connection stops at its first write.
  bool pauses_writes = false;

 private:
  struct Message {
    backend::Completion done;
    Time sent;
    std::optional<size_t> lifetime_of = {};  // If it is a PTTL.
    uint64_t scope = 0;
    std::array<bool, kKeys> names = {};
    const command::Spec* spec = nullptr;
    bool untracked = false;
    std::string reply = {};
    size_t outcome = 0;
  };
  struct Connection {
    routing::ShardId shard{};
    resp::Lane lane = {};
    std::deque<Message> outbound;
    std::deque<Message> inbound;
    Time stalled_until = {};
  };
  // An invalidation, or the reply that catch_up() waits for.
  struct Notice {
    size_t key;
    std::optional<backend::Completion> caught_up = {};
  };

  void send(const command::Call& call, const resp::Lane& lane, routing::Detour detour,
            backend::Completion done) override;
  void send(routing::Batch& batch, const resp::Lane& lane, routing::Links* links,
            backend::Completion done) override;
  bool track(std::string_view key, const resp::Lane& lane) override;
  void ask_lifetime(std::string_view key, const resp::Lane& lane,
                    backend::Completion done) override;
  void ask_time(routing::ShardId shard, const resp::Lane& lane, routing::Links* links,
                backend::Completion done) override;
  Time silent_since(routing::ShardId shard, const resp::Lane& lane) const override;
  bool reports_changes(routing::ShardId /*shard*/) const override {
    return can_track_ && feed_seems_up_;
  }
  void catch_up(routing::ShardId shard, backend::Completion done) override {
    notices_[shard].push_back({kKeys, std::move(done)});
  }
  routing::ShardId home_of(size_t key) const { return shard_of(key == 0 ? "a" : "b", 0); }
  Connection& connection(routing::ShardId shard, const resp::Lane& lane,
                         const routing::Links* links);
  Connection& any_connection();
  void execute(routing::ShardId shard, Message& message);
  void write(size_t key, bool declared);
  void lose(Connection& connection);

  Dice& dice_;
  TurnClock& clock_;
  std::function<void(std::optional<std::string_view>)> on_change_;
  std::array<Key, kKeys> keys_;
  std::vector<Outcome> outcomes_{1};
  std::deque<Connection> shared_{1};
  std::list<Connection> others_;  // Private ones, and shared ones that were replaced.
  std::map<routing::ShardId, std::deque<Notice>> notices_;
  std::vector<std::pair<routing::ShardId, Message>> in_batch_;
  Duration slowest_reply_{};
  bool can_track_;
  int64_t cheap_micros_;   // What a command that isn't costly takes.
  size_t costly_percent_;  // Of the kinds of command.
  // In some runs, the connections of one track lag behind the others.
  resp::Track slow_track_ = dice_.chance(25) ? resp::Track::kMixed : resp::Track::kAside;
  int64_t micros_ = 0;  // What TIME says.
  bool feed_is_up_ = true;
  bool feed_seems_up_ = true;
  bool next_is_untracked_ = false;
  bool has_lost_a_connection_ = false;
};

// kKeys for any other key than "a" and "b".
inline size_t number_of(std::string_view key) { return key == "a" ? 0 : key == "b" ? 1 : kKeys; }

}  // namespace heatsink::simulation
