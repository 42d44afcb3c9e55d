#include "simulation/simulation.h"

#include <sys/socket.h>

#include <array>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/base/hash.h"
#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/config/rule.h"
#include "heatsink/hot/access.h"
#include "heatsink/hot/hot_cache.h"
#include "heatsink/hot/write_ledger.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/owned_request.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/fanout/batch.h"
#include "support/parsed_command.h"

namespace heatsink::simulation {
namespace {

constexpr uint64_t kHashSeed = 1;
constexpr Millis kStale{50};
constexpr size_t kWholeOrByKey = 3;

// A key that has the same slot in the ledger as `key`.
std::string ledger_twin_of(std::string_view key) {
  const auto slot = [](std::string_view name) {
    return KeyHasher(kHashSeed).of(name) % hot::WriteLedger::kSlots;
  };
  int number = 0;
  while (slot(std::to_string(number)) != slot(key)) ++number;
  return std::to_string(number);
}

// GET a comes three times, which makes it the hottest. "*" stands for a key that never comes again.
const std::vector<Command> kReads{{{"GET", "a"}, 0},
                                  {{"GET", "a"}, 0},
                                  {{"GET", "a"}, 0},
                                  {{"STRLEN", "a"}, 1},
                                  {{"GET", "b"}, 2},
                                  {{"MGET", "a", "b"}, kWholeOrByKey},
                                  {{"MGET", "a", "b", "*"}, kWholeOrByKey},
                                  {{"TTL", "a"}, 5}};
const std::vector<Command> kWrites{{{"SET", "a", "v"}},
                                   {{"SET", "b", "v"}},
                                   {{"MSET", "a", "v", "b", "v"}},
                                   {{"BLMOVE", "c", "a", "LEFT", "LEFT", "0"}},
                                   {{"BLPOP", ledger_twin_of("a"), "0"}},
                                   {{"FLUSHALL"}},
                                   {{"EVAL", "script", "1", "a"}}};

// Calls `use` with the command as a Call.
template <typename Use>
void as_call(const Command& command, Use use) {
  const resp::OwnedRequest owned(command.words);
  const resp::Request request = owned.get();
  use(command::Call(*testing::catalog().find(request.args), request));
}

std::vector<config::Backend> backends_for(uint64_t seed) {
  std::vector<config::Backend> all(std::array{1, 2, 3}[seed % 3]);
  for (size_t i = 0; i < all.size(); ++i)
    all[i].name = concat({std::to_string(seed), ":", std::to_string(i)});
  return all;
}

// They last, so that a seed has the same ones whichever seeds ran before it.
const std::array kUsers{resp::Login::of("cart", "pw"), resp::Login::of("shop", "pw")};

// In some runs "b" trades promises away, and in some one key or both are linearizable.
std::vector<config::Rule> rules_for(uint64_t seed) {
  if (seed % 8 == 2) return {{.match = "a", .consistency = config::Consistency::kLinearizable}};
  if (seed % 8 == 3) return {{.match = "*", .consistency = config::Consistency::kLinearizable}};
  if (seed % 4 == 0) return {{.match = "b", .consistency = config::Consistency::kEventual}};
  if (seed % 4 == 1) return {{.match = "b", .stale_ms = kStale.count()}};
  return {};
}

TurnClock stopped_clock() {
  TurnClock clock;
  clock.set(Time() + Seconds(1000));
  return clock;
}

void require(bool promise, const char* what) {
  if (!promise) throw std::logic_error(what);
}

}  // namespace

Simulation::Simulation(uint64_t seed)
    : dice_(seed),
      clock_(stopped_clock()),
      config_{.backends = backends_for(seed),
              .rules = rules_for(seed),
              .min_qps = 2,
              .expire_ms = dice_.chance(50) ? 30 : 30'000,
              .cache_count = 8},
      redis_(dice_, clock_, placement_,
             [this](std::optional<std::string_view> key) {
               key ? data_.cache().invalidate(*key, clock_.now()) : data_.on_break();
             }),
      data_(
          config_, redis_, clock_, [](Time /*time*/) {}, counters_, kHashSeed),
      clients_({loop_, config_, counters_, testing::catalog(), placement_, data_}),
      has_users_(dice_.chance(25)),
      write_percent_(1 + dice_.below(8)),
      prewarms_(dice_.chance(20) && !config_.uses(config::Consistency::kLinearizable)) {
  while (peers_.size() < 4) peers_.push_back(connect());
}

Simulation::~Simulation() {
  clients_.close_all();
  for (int round = 0; round < 100; ++round) fail_requests_in_flight();
}

Peer Simulation::connect() {
  const std::array lanes{resp::Lane(0), resp::Lane(0, resp::Protocol::kResp3), resp::Lane(1)};
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "no socket");
  Peer peer{net::Fd(ends[0]), dice_.chance(60) ? lanes[0] : dice_.any_of(lanes)};
  if (has_users_) peer.lane = peer.lane.with_login(dice_.any_of(kUsers));
  clients_.accept(net::Fd(ends[1]), nullptr, commands_);
  clients_.all().back()->change_lane(peer.lane);
  return peer;
}

void Simulation::fail_requests_in_flight() {
  clock_.set(clock_.now() + Millis(10));
  data_.on_alarm();
  redis_.lose_everything();
}

void Simulation::run() {
  while (++step_ <= 3000) step();
  const auto is_served = [](const Peer& peer) { return peer.pending.empty(); };
  for (int round = 0; !std::ranges::all_of(peers_, is_served); ++round) {
    require(round < 200, "a request got no reply");
    fail_requests_in_flight();
    settle();
  }
  clients_.close_all();
  for (int round = 0; round < 20; ++round) fail_requests_in_flight();
  for (const routing::Shard& shard : placement_.shards())
    require(data_.waiting_for(shard.id()) == 0, "a request was left in the slow lane");

  hot::HotCache& cache = data_.cache();
  if (prewarms_) cache.demote_all();
  for (const Seconds later : {Seconds(0), Seconds(3)}) {
    cache.advance(clock_.now() + later);
    while (cache.elect_some()) {
    }
  }
  const report::CacheCounters left = cache.counters();
  require(left.bytes + left.entries + left.hot_commands == 0, "something was left in the cache");
}

void Simulation::step() {
  const size_t roll = dice_.below(1000);
  if (roll < 200) {
    ask(dice_.any_of(peers_));
  } else if (roll < 520) {
    redis_.execute_one();
  } else if (roll < 840) {
    redis_.deliver_one(step_);
  } else if (roll < 880) {
    redis_.deliver_invalidation();
  } else if (roll < 920) {
    if (dice_.chance(outside_write_percent_)) redis_.write_directly();
  } else if (roll < 990) {
    pass_time();
  } else if (roll < 990 + cuts_in_1000_) {
    redis_.lose_connection();
  } else if (roll < 997) {
    redis_.disturb_invalidations();
  } else {
    reload();
  }
  if (dice_.chance(60)) data_.on_alarm();
  settle();
}

void Simulation::pass_time() {
  clock_.set(clock_.now() + Millis(dice_.chance(leap_percent_) ? 2000 : dice_.below(12)));
  if (dice_.chance(50)) redis_.expire_keys();
  data_.cache().elect_some();
  if (prewarms_) as_call(kReads[0], [this](const command::Call& call) { data_.prewarm(call, {}); });
  if (dice_.chance(90)) return;
  redis_.pauses_writes = dice_.chance(10);
  data_.tick();
}

Command Simulation::choose_command() {
  Command command = dice_.any_of(dice_.chance(write_percent_) ? kWrites : kReads);
  if (command.words.back() == "*") command.words.back() += std::to_string(step_);
  return command;
}

void Simulation::ask(Peer& client) {
  const size_t roll = dice_.below(1000);
  if (client.pending.size() >= 8) return;
  if (roll < 3) {
    client = connect();  // It leaves, whatever it awaits.
  } else if (roll < 10 && has_users_) {
    client.lane = client.lane.with_login(dice_.any_of(kUsers));
    send(client, {{"AUTH", client.lane.login()->user, "pw"}});
  } else if (roll < 40) {
    std::vector<Command> queued(1 + dice_.below(3));
    send(client, {{"MULTI"}});
    for (Command& command : queued) send(client, command = choose_command());
    send(client, {{"EXEC"}}, queued);
  } else {
    send(client, choose_command());
  }
}

void Simulation::send(Peer& client, Command command, std::vector<Command> queued) {
  const resp::OwnedRequest request(command.words);
  const std::string_view bytes = request.get().bytes;
  require(write(client.socket.get(), bytes.data(), bytes.size()) == std::ssize(bytes), "no room");
  client.pending.push_back({std::move(command),
                            std::move(queued),
                            client.lane,
                            clock_.now(),
                            step_,
                            acknowledged_,
                            promised_,
                            {redis_.key(0).version, redis_.key(1).version},
                            data_.cache().counters().stale_replies});
}

void Simulation::reload() {
  if (dice_.chance(50)) {
    redis_.replace_connections();
    for (proxy::Client* client : clients_.all())
      client->on_servers_changed(routing::Topology::Change::kNewConnections);
    for (Peer& peer : peers_) {
      for (Request& request : peer.pending) request.passes_cache_by = true;
    }
    data_.cache().on_topology_change();
  }
  config_.cache_count = std::array{1, 2, 8, 8}[dice_.below(4)];
  config_.min_qps = 1 + static_cast<int64_t>(dice_.below(2));
  data_.configure();
}

// Lets the clients' sockets be read and written, and checks what comes.
void Simulation::settle() {
  loop_.turn(false);
  require(data_.cache().counters().stale_replies == 0 || redis_.has_lost_a_connection(),
          "a stale reply was served without cause");
  for (Peer& peer : peers_) {
    if (!peer.pending.empty()) receive(peer);
  }
  for (size_t key = 0; key < kKeys; ++key) {
    if (redis_.has_told_all(key)) promised_[key] = redis_.key(key).version;
  }
}

void Simulation::receive(Peer& client) {
  std::array<char, 4096> room;
  client.input.append(room.data(),
                      std::max<ssize_t>(read(client.socket.get(), room.data(), room.size()), 0));
  std::string_view rest = client.input;
  for (std::string_view reply; !rest.empty() && !(reply = resp::take_if_whole(rest)).empty();
       client.pending.pop_front()) {
    require(!client.pending.empty(), "a reply came that nothing asked for");
    Request& request = client.pending.front();
    if (request.command.words[0] == "AUTH")
      client.last_seen.clear();  // Each user has its own cache.
    if (request.queued.empty() || resp::is_error(reply)) {
      check(client, request, reply);
      continue;
    }
    request.passes_cache_by = true;
    std::string_view elements = resp::elements_of(reply);
    for (const Command& command : request.queued) {
      request.command = command;
      check(client, request, resp::take_value(elements));
    }
  }
  client.input.erase(0, client.input.size() - rest.size());
}

void Simulation::check(Peer& client, const Request& request, std::string_view reply) {
  if (reply.front() != '*') return;
  as_call(request.command, [&](const command::Call& call) {
    const size_t count = call.key_count() > 0 ? call.key_count() : kKeys;
    require(resp::number_in(reply) == static_cast<int64_t>(count), "a reply was another command's");
    const bool is_linearizable =
        call.spec().only_reads() && data_.cache().policies().of(call, 0).linearizable;
    const FakeRedis::Outcome* moment = nullptr;
    std::string_view numbers = resp::elements_of(reply);
    for (size_t i = 0; i < count; ++i) {
      const FakeRedis::Outcome& outcome =
          redis_.outcome(resp::number_in(resp::take_value(numbers)));
      require(outcome.scope == request.lane.scope(), "a reply was another user's or database's");
      const size_t key = call.key_count() > 0 ? number_of(call.key(i)) : i;
      if (key == kKeys || is_excused(request, call, key, outcome)) continue;
      check_key(client, request, call, key, outcome);
      if (!is_linearizable) continue;
      require(outcome.versions[key] >= request.in_redis[key],
              "a linearizable read missed a write that had run");
      require(moment == nullptr || moment == &outcome || !redis_.has_keys_together(),
              "a linearizable read saw two moments");
      moment = &outcome;
    }
  });
}

// Whether the rule for "b" trades the usual promises away. If so, it checks the one that remains.
bool Simulation::is_excused(const Request& request, const command::Call& call, size_t key,
                            const FakeRedis::Outcome& outcome) {
  if (config_.rules.empty() || config_.rules.front().match != "b" || !call.spec().only_reads() ||
      call.key(0) != "b")
    return false;
  if (config_.rules.front().consistency) {
    if (outcome.delivered_at < request.step) check_age(request, key, outcome.versions[key], {});
    return true;
  }
  const bool may_be_stale = data_.cache().counters().stale_replies > request.stale_replies;
  if (may_be_stale) check_age(request, key, outcome.versions[key], kStale);
  return may_be_stale;
}

void Simulation::check_key(Peer& client, const Request& request, const command::Call& call,
                           size_t key, const FakeRedis::Outcome& outcome) {
  const int version = outcome.versions[key];
  if (call.spec().changes_keys()) {
    require(version > client.last_read[key], "a client's read saw its own later write");
    acknowledged_[key] = std::max(acknowledged_[key], version);
    promised_[key] = std::max(promised_[key], version);
  } else {
    check_read(client, request, key, outcome);
    client.last_read[key] = std::max(client.last_read[key], version);
  }
  int last_declared = version;
  while (last_declared > 0 && !redis_.key(key).declared[last_declared]) --last_declared;
  client.at_least[key] = std::max(client.at_least[key], last_declared);
  if (call.spec().has(command::kRunsCode) && redis_.has_keys_together())
    client.at_least[1] = outcome.versions[1];
}

void Simulation::check_read(Peer& client, const Request& request, size_t key,
                            const FakeRedis::Outcome& outcome) {
  const int version = outcome.versions[key];
  const bool is_hit = outcome.delivered_at < request.step;
  require(version >= (outcome.untracked && !is_hit ? request.acknowledged : request.promised)[key],
          "a read missed a write that was acknowledged or announced");
  require(version >= client.at_least[key],
          "a client went back past a write that it had seen or made");
  int& last_seen = client.last_seen[request.command.number][key];
  // To the cache, an MGET that is served whole and one served key by key are different commands.
  require(version >= last_seen || request.command.number == kWholeOrByKey,
          "a command gave a value and then an older one");
  // In a transaction, or on an old connection, it may see an outside write before the news
  // of it.
  if (!request.passes_cache_by) last_seen = version;

  require(request.asked < redis_.key(key).ends[version], "a reply outlived its key");
  if (is_hit) check_age(request, key, version, {});
}

void Simulation::check_age(const Request& request, size_t key, int version,
                           Duration allowance) const {
  const FakeRedis::Key& state = redis_.key(key);
  require(version == state.version ||
              request.asked - state.replaced[version] <=
                  Millis(config_.expire_ms) + 2 * redis_.slowest_reply() + allowance,
          "a reply outlived expire_ms and twice the latency");
}

}  // namespace heatsink::simulation
