#include "simulation/instances.h"

#include <stdexcept>

#include "heatsink/base/reserved.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/routing/topology/fixed_topology.h"
#include "support/parsed_command.h"

namespace heatsink::simulation {
namespace {

constexpr Millis kStep{4};
constexpr int kSteps = 1500;

// "*" stands for a key that never comes again.
const std::vector<std::string> kReadsOfSeveral{"GET a", "GET a",    "GET a",    "GET b",
                                               "GET b", "MGET a b", "MGET a b", "MGET a *"};
const std::vector<std::string> kWritesOfSeveral{"SET a v", "SET a v", "SET b v", "MSET a v b v",
                                                "FLUSHALL"};

void insist(bool promise, const char* what) {
  if (!promise) throw std::logic_error(what);
}

}  // namespace

// A client that sends one request at a time.
struct Instances::Reader final : net::Stream::Owner, proxy::Caller {
  Reader(uint64_t id, net::Loop& loop, report::ProxyCounters& counters)
      : Caller(id, loop, *this, counters) {}

  std::string take_reply() {
    return stream_.output_size() > 0 ? std::string(stream_.output().take_bytes().view()) : "";
  }
  void leave() { give_up_last(replies_.size()); }
  const hot::Sender& sender() override { return name; }
  bool tracks_keys() const override { return false; }
  bool has_hung_up() const override { return false; }
  void take_more_input() override {}
  size_t on_input(std::string_view bytes) override { return bytes.size(); }
  void on_input_end(int /*error*/) override {}
  void on_flushed(int /*error*/) override {}
  void on_replies_piling_up() override {}

  hot::Sender name{{"client"}};
  std::optional<testing::ParsedCommand> asked;
  Versions acknowledged{};  // When it asked.
  Versions seen{};
};

struct Instances::Instance final : routing::Topology::Observer {
  Instance(MeetingRedis& redis, Dice& dice)
      : rate(0.975 + 0.025 * static_cast<double>(dice.below(3))),
        clock(clock_at(redis.now)),
        config{.backends = {{}}, .min_qps = 2, .expire_ms = dice.chance(30) ? 100 : 30'000},
        links(redis, placement,
              [this](std::optional<std::string_view> key) {
                key ? data.cache().invalidate(*key, clock.now())
                    : data.cache().invalidate_all(clock.now());
              }),
        data(
            config, links, clock, [this](Time time) { alarm = std::min(alarm, time); }, counters,
            dice.below(SIZE_MAX)) {
    data.leases().follow_servers(true);
    while (clients.size() < 6) clients.emplace_back(clients.size() + 1, loop, counters);
  }
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance() override {
    for (Reader& client : clients) client.leave();
    for (int round = 0; round < 10; ++round) {
      clock.set(clock.now() + Millis(10));
      data.on_alarm();
      links.fail_all();
    }
  }

  TurnClock clock_at(Time true_time) const {
    TurnClock own;
    own.set(Time(std::chrono::duration_cast<Duration>(true_time.time_since_epoch() * rate)));
    return own;
  }
  void on_servers_changed(routing::Topology::Change /*change*/) override {}
  void on_keys_moved(size_t /*group*/) override {}

  double rate;
  TurnClock clock;
  Time alarm = Time::max();
  Time frozen_until;
  Time cut_at = Time::max();
  config::Config config;
  report::ProxyCounters counters;
  net::Loop loop;
  routing::FixedTopology placement{loop, config, *this};  // It never connects.
  Links links;
  proxy::DataPath data;
  std::deque<Reader> clients;
};

Instances::Instances(uint64_t seed)
    : dice_(seed), is_mild_(seed % 2 == 0), writes_in_1000_(5 + dice_.below(60)) {
  redis_.has_shard_channels = is_mild_ || dice_.chance(80);
  redis_.micros_per_command = dice_.chance(30) ? 1500 : 1;
  for (size_t count = 2 + dice_.below(2); instances_.size() < count;)
    instances_.push_back(std::make_unique<Instance>(redis_, dice_));
}

Instances::~Instances() = default;

void Instances::run() {
  int next_fault = 100;
  // The last steps bring no new request or fault.
  for (int step = 0; step < kSteps + 1500; ++step) {
    redis_.now += kStep;
    const bool is_ending = step >= kSteps;
    // Faults come in bursts, with time between them for leases to be taken.
    if (!is_ending && step >= next_fault) {
      disturb();
      next_fault = step + static_cast<int>(dice_.below(dice_.chance(50) ? 40 : 400));
    }
    if (!is_ending && dice_.below(200) == 0) redis_.write({true, true}, false);
    bool is_served = true;
    for (const auto& instance : instances_) {
      if (redis_.now >= instance->frozen_until) take_turn(*instance, !is_ending);
      for (const Reader& client : instance->clients) is_served &= !client.asked;
    }
    if (is_ending && is_served) return;
  }
  insist(false, "a request to one of several instances got no reply");
}

// What an instance sends in one turn leaves in the next, so a freeze can hold it back. After a
// freeze it may take requests, or find its timers due, before it has read what Redis has sent.
void Instances::take_turn(Instance& instance, bool takes_requests) {
  if (redis_.now >= instance.cut_at) {
    instance.cut_at = Time::max();
    instance.links.stall_inbox(Millis(300), true);
    instance.links.cut_inbox();
  }
  instance.links.run_requests();
  instance.clock = instance.clock_at(redis_.now);
  const auto serve = [&] {
    for (Reader& client : instance.clients) {
      if (takes_requests && !client.asked && dice_.chance(40)) ask(instance, client);
    }
    while (instance.alarm <= instance.clock.now()) {
      instance.alarm = Time::max();
      instance.data.on_alarm();
    }
    for (Reader& each : instance.clients) check(each);
  };
  serve();
  while (instance.links.deliver_one()) {
    if (dice_.chance(20)) serve();
  }
  if (dice_.chance(4)) {
    instance.data.cache().elect_some();
    instance.data.tick();
  }
  for (Reader& each : instance.clients) check(each);
}

void Instances::ask(Instance& instance, Reader& client) {
  // Two clients only write, so that writes still come while reads are stalled.
  const bool writes = client.id() <= 2;
  if (writes && dice_.below(1000) >= writes_in_1000_) return;
  std::string words = dice_.any_of(writes ? kWritesOfSeveral : kReadsOfSeveral);
  // A key named twice or more makes an MGET that is seldom the same, and so goes key by key.
  for (size_t more = words == "MGET a b" ? dice_.below(9) : 0; more > 0; --more)
    words += dice_.chance(50) ? " a" : " b";
  // Redis reports no SWAPDB, so only a notice can tell of it.
  if (words == "FLUSHALL" && is_mild_ && dice_.chance(50)) words = "SWAPDB 0 1";
  if (words.ends_with('*')) words += std::to_string(dice_.below(SIZE_MAX));
  client.acknowledged = acknowledged_;
  client.seen = seen_;
  const uint64_t hits = instance.counters.hits;
  instance.data.serve(client, client.asked.emplace(words).call());
  hits_in_company_ += instance.counters.hits - hits;
}

void Instances::check(Reader& client) {
  const std::string reply = client.asked ? client.take_reply() : "";
  if (reply.empty()) return;
  const command::Call& call = client.asked->call();
  if (call.spec().changes_keys()) {
    const auto number = static_cast<int>(resp::number_in(reply));
    for (size_t key = 0; key < kKeys; ++key) {
      if (redis_.values[number][key] == number)
        acknowledged_[key] = std::max(acknowledged_[key], number);
    }
    return client.asked.reset();
  }
  std::vector<int> values;
  for (std::string_view rest = reply[0] == '*' ? resp::elements_of(reply) : reply; !rest.empty();)
    values.push_back(static_cast<int>(resp::number_in(resp::take_value(rest))));
  for (size_t i = 0; i < call.key_count(); ++i) {
    const size_t key = number_of(call.key(i));
    if (key == kKeys) continue;
    insist(values[i] >= client.acknowledged[key],
           "a read missed a write that another instance had acknowledged");
    insist(!is_mild_ || values[i] >= client.seen[key],
           "a read missed a write that a read through another instance had seen");
    insist(redis_.values[std::ranges::max(values)][key] == values[i], "an MGET saw two moments");
    seen_[key] = std::max(seen_[key], redis_.promised[values[i]][key]);
  }
  client.asked.reset();
}

void Instances::disturb() {
  std::unique_ptr<Instance>& victim = dice_.any_of(instances_);
  const Millis time(dice_.below(is_mild_ || dice_.chance(80) ? 900 : 3500));
  const size_t roll = dice_.below(is_mild_ ? 3 : 8);
  if (roll == 0 && redis_.now >= victim->frozen_until) victim->frozen_until = redis_.now + time;
  const resp::Track track = dice_.chance(60) ? resp::Track::kWrites : resp::Track::kReads;
  if (roll == 1) victim->links.stall(track, time);
  if (roll == 2) {
    victim.reset();
    victim = std::make_unique<Instance>(redis_, dice_);
    victim->frozen_until = redis_.now + (dice_.chance(50) ? time : Millis(0));
    victim->links.may_use_shard_channels = dice_.chance(90);
  }
  if (roll == 3 || roll == 4) victim->links.stall_inbox(time, roll == 3);
  if (roll == 5) {
    victim->links.stall_inbox(time, true);
    victim->links.cut_inbox();
  }
  if (roll >= 6) {
    redis_.publish(concat({kLeaseChannels, ":1:all"}), "nonsense");
    victim->cut_at = redis_.now + Millis(dice_.below(150));  // While leases are taken anew.
  }
  // Trouble seldom comes alone.
  if (roll == 2 && dice_.chance(50))
    dice_.any_of(instances_)->links.stall(track, time + Millis(700));
  if (!is_mild_ && dice_.chance(50)) dice_.any_of(instances_)->links.stall_inbox(time / 4, true);
}

}  // namespace heatsink::simulation
