#include "simulation/simulation.h"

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
    return hash_bytes(name, kHashSeed) % hot::WriteLedger::kSlots;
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

// Calls `visit` with each of the two keys that the request is about, and what was found there.
template <typename Visit>
void for_each_outcome(const FakeRedis& redis, const Request& request, Visit visit) {
  if (resp::is_error(*request.reply)) return;
  as_call(request.command, [&](const command::Call& call) {
    std::string_view numbers = resp::elements_of(*request.reply);
    for (size_t i = 0; !numbers.empty(); ++i) {
      const FakeRedis::Outcome& outcome = redis.outcome(resp::number_in(resp::take_value(numbers)));
      const size_t key = call.key_count() > 0 ? number_of(call.key(i)) : i;
      if (key < kKeys) visit(call, key, outcome);
    }
  });
}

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
      config_{.rules = rules_for(seed),
              .min_qps = 2,
              .expire_ms = dice_.chance(50) ? 30 : 30'000,
              .cache_count = 8},
      redis_(dice_, clock_,
             [this](std::optional<std::string_view> key) {
               key ? data_.cache().invalidate(*key, clock_.now()) : data_.on_break();
             }),
      data_(
          config_, redis_, clock_, [](Time /*time*/) {}, counters_, kHashSeed),
      write_percent_(1 + dice_.below(8)),
      prewarms_(dice_.chance(20) && !config_.uses(config::Consistency::kLinearizable)) {
  const std::array lanes{resp::Lane(0), resp::Lane(0, resp::Protocol::kResp3), resp::Lane(1)};
  for (uint64_t id = 1; id <= 4; ++id)
    clients_.emplace_back(id, dice_.chance(60) ? lanes[0] : dice_.any_of(lanes),
                          [this](Request& request) { on_reply(request); });
}

void Simulation::fail_all_requests() {
  for (size_t round = 0; round < 4 * clients_.size(); ++round) {
    for (FakeClient& client : clients_) client.end_turn();
    clock_.set(clock_.now() + Millis(10));
    data_.on_alarm();
    redis_.lose_everything();
  }
}

void Simulation::run() {
  while (++step_ <= 3000) step();
  fail_all_requests();
  settle();
  for (FakeClient& client : clients_) require(client.pending.empty(), "a request got no reply");

  require(data_.waiting_for({}) == 0, "a request was left in the slow lane");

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
  stale_replies_before_step_ = data_.cache().counters().stale_replies;
  const size_t roll = dice_.below(1000);
  if (roll < 200) {
    ask(dice_.any_of(clients_));
  } else if (roll < 520) {
    redis_.execute_one();
  } else if (roll < 840) {
    redis_.deliver_one(step_);
  } else if (roll < 880) {
    redis_.deliver_invalidation();
  } else if (roll < 920) {
    if (dice_.chance(3 * write_percent_)) redis_.write_directly();
  } else if (roll < 990) {
    clock_.set(clock_.now() + Millis(dice_.chance(1) ? 2000 : dice_.below(12)));
    if (dice_.chance(50)) redis_.expire_keys();
    data_.cache().elect_some();
    if (prewarms_)
      as_call(kReads[0], [this](const command::Call& call) { data_.prewarm(call, {}); });

    if (dice_.chance(10)) {
      redis_.seems_held_up = dice_.chance(10);
      data_.tick();
    }
  } else if (roll < 991) {
    redis_.lose_connection();
  } else if (roll < 997) {
    redis_.disturb_invalidations();
  } else {
    reload();
  }
  if (dice_.chance(60)) data_.on_alarm();
  settle();
}

Command Simulation::choose_command() {
  Command command = dice_.any_of(dice_.chance(write_percent_) ? kWrites : kReads);
  if (command.words.back() == "*") command.words.back() += std::to_string(step_);
  return command;
}

void Simulation::ask(FakeClient& client) {
  client.held = client.held && !client.pending.empty();
  if (client.waits_for_turn) return;
  if (client.held || client.pending.size() >= 8) return client.end_turn();
  const Command command = client.in_hand ? client.in_hand->command : choose_command();
  client.in_hand = {command,       clock_.now(), step_,
                    acknowledged_, promised_,    {redis_.key(0).version, redis_.key(1).version}};
  client.in_hand->passes_cache_by = redis_.seems_held_up;

  as_call(command, [&](const command::Call& call) {
    if (call.blocks()) client.hold();
    if (call.blocks() && !client.pending.empty()) return;
    client.use_private_links(call.blocks());
    if (dice_.chance(97) || client.awaits_shared_read()) return data_.serve(client, call);

    client.in_hand->passes_cache_by = true;
    static const testing::ParsedCommand exec("EXEC");
    const auto send = [&](hot::Ticket ticket, auto measured) {
      routing::Batch batch(std::nullopt);
      measured(client.await(ticket, 0), [&](backend::Completion done) {
        data_.serve_queued(client, ticket, call, batch, std::move(done));
      });
    };
    data_.serve_transaction(client, exec.call().spec(), {&call, 1}, {}, send);
  });
  if (!client.waits_for_turn) client.end_turn();
}

void Simulation::reload() {
  if (dice_.chance(50)) {
    redis_.replace_connections();
    for (FakeClient& client : clients_) {
      client.hold();
      for (Request& request : client.pending) request.passes_cache_by = true;
    }
    data_.cache().on_topology_change();
  }
  config_.cache_count = std::array{1, 2, 8, 8}[dice_.below(4)];
  config_.min_qps = 1 + static_cast<int64_t>(dice_.below(2));
  data_.configure();
}

void Simulation::on_reply(Request& request) {
  for_each_outcome(redis_, request,
                   [&](const command::Call& call, size_t key, const FakeRedis::Outcome& outcome) {
                     request.stale |=
                         outcome.delivered_at < step_ &&
                         data_.cache().counters().stale_replies > stale_replies_before_step_;
                     if (!call.spec().changes_keys()) return;
                     acknowledged_[key] = std::max(acknowledged_[key], outcome.versions[key]);
                     promised_[key] = std::max(promised_[key], outcome.versions[key]);
                   });
}

// Gives each client the replies that are next in its order.
void Simulation::settle() {
  for (size_t key = 0; key < kKeys; ++key) {
    if (redis_.has_told_all(key)) promised_[key] = redis_.key(key).version;
  }
  for (FakeClient& client : clients_) {
    for (; !client.pending.empty() && client.pending.front().reply; client.pending.pop_front()) {
      if (!client.pending.front().silent) check(client, client.pending.front());
    }
  }
}

void Simulation::check(FakeClient& client, const Request& request) {
  const FakeRedis::Outcome* moment = nullptr;
  for_each_outcome(
      redis_, request,
      [&](const command::Call& call, size_t key, const FakeRedis::Outcome& outcome) {
        const int version = outcome.versions[key];
        const bool is_ruled = !config_.rules.empty() && config_.rules.front().match == "b" &&
                              call.spec().only_reads() && call.key(0) == "b";
        if (request.stale) {
          require(redis_.has_lost_a_connection() && is_ruled,
                  "a stale reply was served without cause or leave");
          return check_age(request, key, version, kStale);
        }
        if (is_ruled && config_.rules.front().consistency) {
          if (outcome.delivered_at < request.step) check_age(request, key, version, {});
          return;
        }

        if (call.spec().only_reads()) check_read(client, request, key, outcome);
        if (call.spec().only_reads() && data_.cache().policies().of(call, 0).linearizable) {
          require(version >= request.in_redis[key],
                  "a linearizable read missed a write that had run");
          require(moment == nullptr || moment == &outcome, "a linearizable read saw two moments");
          moment = &outcome;
        }

        if (call.spec().changes_keys()) {
          require(version > client.last_read[key], "a client's read saw its own later write");
        } else {
          client.last_read[key] = std::max(client.last_read[key], version);
        }
        int last_declared = version;
        while (last_declared > 0 && !redis_.key(key).declared[last_declared]) --last_declared;
        client.at_least[key] = std::max(client.at_least[key], last_declared);
        if (call.spec().has(command::kRunsCode)) client.at_least[1] = outcome.versions[1];
      });
}

void Simulation::check_read(FakeClient& client, const Request& request, size_t key,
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
  // In a transaction, or on an old or spare connection, it may see an outside write before the news
  // of it.
  if (!request.passes_cache_by) last_seen = version;

  if (!is_hit) return;
  require(request.asked < redis_.key(key).ends[version], "a reply outlived its key");
  check_age(request, key, version, {});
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
