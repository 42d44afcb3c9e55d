#pragma once

#include <array>
#include <deque>
#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "heatsink/proxy/request/backends.h"
#include "simulation/dice.h"
#include "simulation/fake_redis.h"

namespace heatsink::simulation {

class Links;

// One server that several instances share, with tracking and channels. Its writes are numbered. The
// value of "a" or "b" is the number of its last write, and any other key's is the latest number.
class MeetingRedis {
 public:
  explicit MeetingRedis(Dice& its_dice) : dice(its_dice) {}

  // Returns the write's number. One that isn't `through_heatsink` is an outside write.
  int write(std::array<bool, kKeys> keys, bool through_heatsink, bool is_reported = true);
  // Returns how many it reaches.
  size_t publish(const std::string& channel, const std::string& bytes);

  Dice& dice;
  Time now = Time() + Seconds(1000);  // The true time, which no instance knows.
  std::vector<Versions> values{1};    // After each write.
  std::vector<Versions> promised{1};  // The same, less the outside writes.
  std::list<Links*> instances;
  bool has_shard_channels = true;
  int64_t micros = 0;  // What TIME says.
  int64_t micros_per_command = 1;
};

// One instance's connections to that server. Each way of each has a delay, and may stall.
class Links final : public proxy::Backends, private backend::Inbox {
 public:
  // `on_change` is given each invalidation, and nothing if any key may have changed.
  Links(MeetingRedis& redis, routing::Topology& placement,
        std::function<void(std::optional<std::string_view>)> on_change);
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;
  ~Links() override { redis_.instances.remove(this); }

  void run_requests();
  // Returns whether there was one.
  bool deliver_one();
  void fail_all();
  void stall(resp::Track track, Duration time) { data_[track].out.stall(redis_.now + time); }
  void stall_inbox(Duration time, bool inbound) {
    (inbound ? inbox_.in : inbox_.out).stall(redis_.now + time);
  }
  // The server closes the inbox. The instance learns that after all that was sent before.
  void cut_inbox();

  void push(std::function<void()> deliver) { inbox_.in.add(redis_, std::move(deliver)); }
  void invalidate(size_t key);
  bool hear(const std::string& channel, const std::string& bytes);

  bool may_use_shard_channels = true;

 private:
  struct Way {
    void add(MeetingRedis& redis, std::function<void()> step);
    bool take_one(Time now);
    void stall(Time until) { stalled_until = std::max(stalled_until, until); }

    Duration delay{};
    Time stalled_until;
    std::deque<std::pair<Time, std::function<void()>>> steps;
  };
  struct Connection {
    Way out;
    Way in;
    backend::CompletionQueue waiting;
  };

  void send(const command::Call& call, const resp::Lane& lane, routing::Detour detour,
            backend::Completion done) override;
  bool track(std::string_view /*key*/, const resp::Lane& /*lane*/) override { return is_tracking_; }
  void ask_lifetime(std::string_view key, const resp::Lane& lane,
                    backend::Completion done) override;
  void ask_time(routing::ShardId shard, const resp::Lane& lane, routing::Links* links,
                backend::Completion done) override;
  Time silent_since(routing::ShardId shard, const resp::Lane& lane) const override;
  bool reports_changes(routing::ShardId /*shard*/) const override { return is_tracking_; }
  backend::Inbox& inbox(routing::ShardId /*shard*/) override { return *this; }
  void ask(std::string_view request, backend::Completion done) override;
  void close() override;
  std::string description() const override { return "fake"; }

  void request(Connection& on, backend::Completion done, std::function<std::string()> run);
  std::string run_on_inbox(const std::vector<std::string>& words);

  MeetingRedis& redis_;
  std::function<void(std::optional<std::string_view>)> on_change_;
  std::map<resp::Track, Connection> data_;
  Connection inbox_;
  bool is_tracking_ = false;
  // As the server has them.
  bool is_cut_ = false;
  std::set<std::string> channels_;
  std::array<bool, kKeys> tracked_{};
};

}  // namespace heatsink::simulation
