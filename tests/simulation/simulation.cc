#include "simulation/simulation.h"

#include <cstring>
#include <stdexcept>

#include "support/parsed_command.h"

namespace heatsink::hot {
namespace {

struct Command {
  const char* text;
  unsigned keys;  // A bit for each that it reads or writes.
};

constexpr uint64_t kHashSeed = 1;
constexpr Millis kStale{50};

// Reads come first. The first two stand for an MGET's keys, and the next three are one command,
// which makes it the hottest. "~" is a key whose writes the cache can't tell from those of "a".
constexpr std::array<Command, Simulation::kCommandCount> kCommands{{
    {"MGET a", 1},
    {"MGET b", 2},
    {"GET a", 1},
    {"GET a", 1},
    {"GET a", 1},
    {"STRLEN a", 1},
    {"GET b", 2},
    {"MGET a b", 3},
    {"TTL a", 1},
    {"SET a v", 1},
    {"SET b v", 2},
    {"MSET a v b v", 3},
    {"BLMOVE c a LEFT LEFT 0", 1},
    {"BLPOP ~ 0", 0},
    {"FLUSHALL", 3},
}};
constexpr size_t kFirstAsked = 2;
constexpr size_t kHottest = 4;
constexpr size_t kFirstWrite = 9;
constexpr std::array<resp::Lane, 3> kLanes{{{0}, {0, resp::Protocol::kResp3}, {1}}};
constexpr std::array<std::string_view, Simulation::kKeys> kKeyNames{"a", "b"};

std::string ledger_twin_of(std::string_view key) {
  const auto slot = [](std::string_view name) {
    return hash_bytes(name, kHashSeed) % WriteLedger::kSlots;
  };
  int number = 0;
  while (slot(std::to_string(number)) != slot(key)) ++number;
  return std::to_string(number);
}

const command::Call& call_of(size_t command) {
  static const auto parsed = [] {
    std::array<std::unique_ptr<testing::ParsedCommand>, kCommands.size()> all;
    for (size_t i = 0; i < all.size(); ++i) {
      std::string text = kCommands[i].text;
      if (const size_t at = text.find('~'); at != std::string::npos) {
        text.replace(at, 1, ledger_twin_of("a"));
      }
      all[i] = std::make_unique<testing::ParsedCommand>(text);
    }
    return all;
  }();
  return parsed[command]->call();
}

// In half of the runs, "b" trades some of the promises away.
std::vector<config::Rule> rules_for(uint64_t seed) {
  if (seed % 4 == 0) return {{.match = "b", .consistency = config::Consistency::kEventual}};
  if (seed % 4 == 1) return {{.match = "b", .stale_ms = kStale.count()}};
  return {};
}

bool touches(size_t command, size_t key) { return (kCommands[command].keys >> key & 1) != 0; }

void require(bool promise, const char* what) {
  if (!promise) throw std::logic_error(what);
}

}  // namespace

Simulation::Simulation(uint64_t seed)
    : random_(seed),
      config_{.rules = rules_for(seed),
              .min_qps = 2,
              .expire_ms = chance(50) ? 30 : 30'000,
              .cache_count = 8},
      cache_(
          config_, kHashSeed, [](std::string_view, int) { return ""; }, now_),
      write_percent_(1 + static_cast<int>(random_() % 8)),
      can_track_(chance(80)) {
  for (Client& client : clients_) client.lane = kLanes[chance(60) ? 0 : random_() % kLanes.size()];
}

void Simulation::run() {
  for (int i = 0; i < 3000; ++i) step();
  for (Connection& connection : lanes_) lose(connection);
  for (Connection& connection : retired_) lose(connection);
  for (Client& client : clients_) lose(client.own);
  settle();
  for (const Client& client : clients_) require(client.pending.empty(), "a request got no reply");
  cache_.advance(now_ + Seconds(3));
  require(!cache_.elect_some(), "an election did not end");
  const report::CacheCounters left = cache_.counters();
  require(left.bytes + left.entries + left.hot_commands == 0, "something was left in the cache");
}

void Simulation::step() {
  const uint64_t roll = random_() % 1000;
  if (roll < 200) {
    ask(any_of(clients_));
  } else if (roll < 520) {
    execute(any_connection());
  } else if (roll < 840) {
    deliver(any_connection());
  } else if (roll < 880) {
    deliver_invalidation();
  } else if (roll < 920) {
    if (chance(3 * write_percent_)) write(random_() % kKeys, false);
  } else if (roll < 990) {
    now_ += Millis(chance(1) ? 2000 : random_() % 12);
    if (chance(50)) expire_keys();
    cache_.elect_some();
  } else if (roll < 991) {
    lose(any_connection());
  } else if (roll < 997) {
    if (!feed_is_up_ || chance(20)) toggle_feed();
  } else {
    reload();
  }
  settle();
}

Simulation::Connection& Simulation::shared(resp::Lane lane) {
  return lanes_[std::ranges::find(kLanes, lane) - kLanes.begin()];
}

Simulation::Connection& Simulation::any_connection() {
  if (!retired_.empty() && chance(10)) return any_of(retired_);
  if (chance(10)) return any_of(clients_).own;
  return chance(50) ? lanes_[0] : any_of(lanes_);
}

// The proxy's part: the same steps as serve_data() takes.
void Simulation::ask(Client& client) {
  client.held = client.held && !client.pending.empty();
  if (client.held || client.pending.size() >= 8) return;
  const size_t command = !chance(write_percent_)
                             ? kFirstAsked + random_() % (kFirstWrite - kFirstAsked)
                             : kFirstWrite + random_() % (kCommands.size() - kFirstWrite);
  const command::Call& call = call_of(command);
  if (call.blocks() && !client.pending.empty()) return;
  const Access access{call,
                      client.lane,
                      ++ticket_,
                      static_cast<uint64_t>(&client - clients_.data()),
                      client.pending.empty() ? kNoTicket : client.pending.front().ticket,
                      call.blocks() ? Via::kPrivate : Via::kShared,
                      call.spec().name == "mget"};
  // As if it had other keys too, which never come again.
  if (access.may_go_key_by_key && chance(60)) return ask_key_by_key(client, access);
  Request request{command, ticket_, now_, promised_};
  const Decision decision = look_up(access, request);
  client.held = decision.action == Decision::Action::kWait || call.blocks();
  if (decision.action == Decision::Action::kWait) return;
  if (decision.action == Decision::Action::kKeyByKey) return ask_key_by_key(client, access);
  act_on(decision, access, client, client.pending.emplace_back(std::move(request)));
}

// The same steps as serve_key_by_key() takes.
void Simulation::ask_key_by_key(Client& client, const Access& whole) {
  const PoolVector<uint32_t> hot = *cache_.find_hot_keys(whole);
  for (size_t key = 0; key < kKeys; ++key) {
    const Access access = whole.part(call_of(key));
    Request& request = client.pending.emplace_back(Request{key, ticket_, now_, promised_});
    const Decision decision =
        std::ranges::count(hot, key) > 0 ? look_up(access, request) : Decision();
    client.held |= decision.then_wait;
    act_on(decision, access, client, request);
  }
}

Decision Simulation::look_up(const Access& access, Request& request) {
  const uint64_t stale_replies = cache_.counters().stale_replies;
  const Decision decision = access.call.key_count() > 0 ? cache_.look_up(access, now_) : Decision();
  request.stale = cache_.counters().stale_replies > stale_replies;
  return decision;
}

void Simulation::act_on(const Decision& decision, const Access& access, Client& client,
                        Request& request) {
  using enum Decision::Action;
  if (decision.action == kForward) {
    if (request.command >= kFirstWrite) cache_.begin_write(access, request.written, now_);
    (access.via == Via::kPrivate ? client.own : shared(client.lane))
        .outbound.push_back({request.command, &request});
    return;
  }
  if (decision.action == kJoin) {
    if (decision.flight->unwatched) request.at_least = acknowledged_;
    static_cast<Fill*>(decision.flight)->waiters.push_back(&request);
    return;
  }
  if (decision.action != kFill) {
    std::memcpy(request.values.data(), decision.reply->data() + 1, sizeof request.values);
    request.hit = request.done = true;
    ++hits_;
  }
  if (decision.action == kHit) return;
  auto fill = std::make_unique<Fill>();
  fill->unwatched = can_track_ && !feed_seems_up_;
  if (decision.action == kFill) fill->waiters.push_back(&request);
  cache_.launch(decision, access, *fill, now_);
  shared(client.lane).outbound.push_back({request.command, nullptr, std::move(fill)});
}

// Redis's part.
void Simulation::execute(Connection& connection) {
  if (connection.outbound.empty()) return;
  expire_keys();
  Message& message = connection.inbound.emplace_back(std::move(connection.outbound.front()));
  connection.outbound.pop_front();
  message.error = message.command < kFirstWrite && chance(2);
  for (size_t key = 0; key < kKeys; ++key) {
    if (!touches(message.command, key)) continue;
    if (message.command >= kFirstWrite) write(key, true);
    message.values[key] = keys_[key].version;
    if (!message.fill) continue;
    keys_[key].tracked |= can_track_ && !message.fill->unwatched;
    if (const Time end = keys_[key].ends.back(); end != Time::max()) {
      message.fill->keys_expire =
          std::min(message.fill->keys_expire, message.fill->sent + (end - now_));
    }
  }
}

void Simulation::write(size_t key, bool through_proxy) {
  Key& state = keys_[key];
  ++state.version;
  state.through_proxy.push_back(through_proxy);
  state.ends.push_back(chance(20) ? now_ + Millis(1 + random_() % 40) : Time::max());
  state.replaced.push_back(now_);
  if (std::exchange(state.tracked, false) && feed_is_up_) invalidations_.push_back(key);
}

// As in Redis, a key may be gone for a while before anyone is told.
void Simulation::expire_keys() {
  for (size_t key = 0; key < kKeys; ++key) {
    if (keys_[key].ends.back() <= now_) write(key, false);
  }
}

void Simulation::deliver(Connection& connection) {
  if (connection.inbound.empty()) return;
  answer(connection.inbound.front(), false);
  connection.inbound.pop_front();
}

void Simulation::answer(Message& message, bool failed) {
  std::vector<Request*> waiters{message.request};
  SharedBytes stale;
  if (message.fill) {
    std::string bytes(1 + sizeof message.values, failed || message.error ? '-' : '+');
    std::memcpy(bytes.data() + 1, message.values.data(), sizeof message.values);
    stale = cache_.land(*message.fill, {bytes, nullptr, failed}, now_);
    if (stale) std::memcpy(message.values.data(), stale.data() + 1, sizeof message.values);
    waiters = message.fill->waiters;
    if (!failed) slowest_fill_ = std::max(slowest_fill_, now_ - message.fill->sent);
  }
  for (Request* request : waiters) {
    cache_.end_write(request->written);
    request->values = message.values;
    request->done = true;
    request->stale = static_cast<bool>(stale);
    request->failed = !stale && (failed || message.error);
    for (size_t key = 0; key < kKeys && request->command >= kFirstWrite && !failed; ++key) {
      acknowledged_[key] = std::max(acknowledged_[key], message.values[key]);
      promised_[key] = std::max(promised_[key], message.values[key]);
    }
  }
}

void Simulation::lose(Connection& connection) {
  // Redis forgets what that connection was tracking; others' share of it is lost too, at worst.
  for (Key& key : keys_) key.tracked = false;
  any_connection_lost_ = true;
  if (chance(30)) now_ += Millis(400);  // It took a timeout to notice.
  cache_.invalidate_all(now_);
  for (auto* queue : {&connection.inbound, &connection.outbound}) {
    for (; !queue->empty(); queue->pop_front()) answer(queue->front(), true);
  }
}

void Simulation::deliver_invalidation() {
  if (invalidations_.empty()) return;
  cache_.invalidate(kKeyNames[invalidations_.front()], now_);
  invalidations_.pop_front();
}

// It breaks; the proxy notices; it is set up again.
void Simulation::toggle_feed() {
  if (!can_track_) return;
  if (feed_is_up_) {
    feed_is_up_ = false;
    invalidations_.clear();
  } else if (feed_seems_up_) {
    feed_seems_up_ = false;
    cache_.invalidate_all(now_);
  } else {
    feed_is_up_ = feed_seems_up_ = true;
  }
}

void Simulation::reload() {
  if (chance(50)) {
    // The same server under another address: new connections, while the old ones still answer.
    for (Connection& lane : lanes_) retired_.push_back(std::exchange(lane, {}));
    for (Client& client : clients_) {
      client.held = true;
      for (Request& request : client.pending) request.on_old_connection = true;
    }
    cache_.on_topology_change();
  }
  config_.cache_count = std::array{1, 2, 8, 8}[random_() % 4];
  config_.min_qps = 1 + static_cast<int64_t>(random_() % 2);
  cache_.configure(config_);
}

// Gives each client the replies that are next in its order.
void Simulation::settle() {
  const bool all_is_told = can_track_ && feed_is_up_ == feed_seems_up_;
  for (size_t key = 0; key < kKeys && all_is_told; ++key) {
    if (std::ranges::find(invalidations_, key) == invalidations_.end())
      promised_[key] = keys_[key].version;
  }
  std::erase_if(retired_,
                [](const Connection& old) { return old.outbound.empty() && old.inbound.empty(); });
  for (Client& client : clients_) {
    for (; !client.pending.empty() && client.pending.front().done; client.pending.pop_front()) {
      if (!client.pending.front().failed) check(client, client.pending.front());
    }
  }
}

void Simulation::check(Client& client, const Request& request) {
  for (size_t key = 0; key < kKeys; ++key) {
    if (!touches(request.command, key)) continue;
    if (request.stale) {
      require(any_connection_lost_ && request.command >= kFirstAsked &&
                  kCommands[request.command].keys == 2,
              "a stale reply was served without cause or leave");
      check_age(request, key, kStale);
      continue;
    }
    if (is_eventual(request.command)) {
      if (request.hit) check_age(request, key, {});
      continue;
    }
    if (request.command < kFirstWrite) check_read(client, request, key);
    int last_through_proxy = request.values[key];
    while (last_through_proxy > 0 && !keys_[key].through_proxy[last_through_proxy])
      --last_through_proxy;
    client.at_least[key] = std::max(client.at_least[key], last_through_proxy);
  }
}

void Simulation::check_read(Client& client, const Request& request, size_t key) {
  const int version = request.values[key];
  const Key& state = keys_[key];
  require(version >= request.at_least[key],
          "a read missed a write that was acknowledged or announced");
  require(version >= client.at_least[key],
          "a client went back past a write that it had seen or made");
  int& last_seen =
      client.last_seen[request.command < kFirstAsked ? request.command
                                                     : std::max(request.command, kHottest)][key];
  require(version >= last_seen, "a command gave a value and then an older one");
  // On another connection than the fills', it may see an outside write before the news of it.
  if (!request.on_old_connection) last_seen = version;
  if (!request.hit) return;
  require(request.asked < state.ends[version], "a reply outlived its key");
  check_age(request, key, {});
}

void Simulation::check_age(const Request& request, size_t key, Duration allowance) const {
  const int version = request.values[key];
  require(version == keys_[key].version ||
              request.asked - keys_[key].replaced[version] <=
                  Millis(config_.expire_ms) + 2 * slowest_fill_ + allowance,
          "a reply outlived expire_ms and twice the latency");
}

bool Simulation::is_eventual(size_t command) const {
  return command >= kFirstAsked && command < kFirstWrite && kCommands[command].keys == 2 &&
         !config_.rules.empty() && config_.rules.front().consistency;
}

}  // namespace heatsink::hot
