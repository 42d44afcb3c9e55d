#include "heatsink/routing/census/key_census.h"

#include <glog/logging.h>

#include "heatsink/config/placement_change.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/tree.h"
#include "heatsink/routing/topologies.h"

namespace heatsink::routing {
namespace {

constexpr Millis kCensusTime{400};
constexpr Millis kCensusStep{2};
constexpr size_t kMostDatabases = 8;  // For each server.

config::Config for_census(config::Config config) {
  config.tracking = false;
  config.read_from = config::ReadFrom::kPrimary;
  for (config::Rule& rule : config.rules) rule.read_from.reset();
  return config;
}

bool is_at(const backend::Server& server, const backend::Server& other) {
  return server.target().address.is_same_place(other.target().address);
}

// Each database's number of keys, from lines such as "db0:keys=3,expires=0".
std::vector<std::pair<int, double>> databases_in(std::string_view info) {
  std::vector<std::pair<int, double>> all;
  for (take_until(info, "\ndb"); !info.empty(); take_until(info, "\ndb")) {
    const std::optional<int64_t> db = parse_integer(take_until(info, ":keys="));
    const std::optional<int64_t> keys = parse_integer(take_until(info, ","));
    if (db && keys) all.emplace_back(*db, *keys);
  }
  return all;
}

}  // namespace

// A cluster places keys itself. A reload that is seen from the two files to move keys is refused
// without asking.
bool KeyCensus::is_needed(const config::Config* running, const config::Config& wanted) {
  if (wanted.allow_rehash || wanted.mode == config::Mode::kCluster) return false;
  const config::Placement after(wanted);
  if (running == nullptr) return after.shards.size() > 1;
  const config::Placement before(*running);
  const config::PlacementChange change(before, after);
  if (change.moves_keys()) return false;
  for (size_t i = 0; i < after.shards.size(); ++i) {
    if (!after.shards[i].backend.address.is_same_place(
            before.shards[*change.predecessors[i]].backend.address))
      return true;
  }
  return running->sentinels != wanted.sentinels;
}

KeyCensus::KeyCensus(net::Loop& loop, const config::Config* running, const config::Config& wanted,
                     std::function<void(const std::string&)> done)
    : loop_(loop),
      done_(std::move(done)),
      deadline_(Clock::now() + kCensusTime),
      named_dbs_{static_cast<int>(wanted.redis_db)},
      tally_(config::Placement(wanted).shards.size()),
      timer_(loop, [this] { step(); }),
      running_(running != nullptr ? make_topology(loop, for_census(*running), *this) : nullptr),
      wanted_(make_topology(loop, for_census(wanted), *this)) {
  for (const config::Rule& rule : wanted.rules) {
    if (rule.db && !rule.backend.empty()) named_dbs_.push_back(*rule.db);
  }
  for (const int db : named_dbs_) tally_.mark_as_ours(db);
  timer_.start_every(kCensusStep);
}

void KeyCensus::step() {
  if (!has_begun_ && wanted_->is_located() && (!running_ || running_->is_located())) begin();
  const bool is_complete = has_begun_ && awaited_ == 0;
  if (!is_complete && loop_.now() < deadline_) return;
  LOG_IF(WARNING, !is_complete) << "not every backend answered in time, so some keys were not "
                                   "checked for being where heatsink will look";
  timer_.cancel();
  close();
  done_(conclude());
}

// At a reload, only the keys that are found now can be lost.
void KeyCensus::begin() {
  has_begun_ = true;
  for (const Shard& shard : (running_ ? running_ : wanted_)->shards()) survey(shard.primary());
  if (!running_) return;
  for (const Topology* topology : {running_.get(), wanted_.get()}) {
    for (const Shard& shard : topology->shards()) learn_history(shard.primary());
  }
}

void KeyCensus::learn_history(backend::Server& server) {
  ask(server.control(), resp::command({"INFO", "replication"}),
      [this, name = server.description()](std::string_view info) {
        histories_[name] = ReplicationState::parse(info);
      });
}

// A promoted replica lacks what its old primary has taken since, and waiting only makes that worse.
std::string KeyCensus::conclude() {
  for (const KeyTally::Key& key : missing_) {
    const std::string& history = histories_[key.server].history;
    tally_.add(key, history.empty() || histories_[key.looked_for_on].earlier_history != history);
  }
  return tally_.objection();
}

void KeyCensus::survey(backend::Server& server) {
  ask(server.control(), resp::command({"INFO", "keyspace"}),
      [this, &server](std::string_view reply) {
        if (resp::is_error(reply)) return sample(server, named_dbs_.front(), 0);
        std::vector<std::pair<int, double>> databases = databases_in(reply);
        std::ranges::sort(databases, std::greater(), [this](const auto& db) {
          return std::pair(std::ranges::count(named_dbs_, db.first) > 0, db.second);
        });
        databases.resize(std::min(databases.size(), kMostDatabases));
        for (const auto& [db, key_count] : databases) sample(server, db, key_count);
      });
}

// SCAN goes by a hash of Redis's own, so its first keys are a fair sample.
void KeyCensus::sample(backend::Server& server, int db, double key_count) {
  const size_t size = std::clamp<size_t>(4000 / wanted_->shards().size(), 32, 500);
  ask(server.connection(resp::Lane(db)),
      resp::command({"SCAN", "0", "COUNT", std::to_string(size)}),
      [this, &server, db, key_count](std::string_view reply) {
        const resp::Tree tree(reply);
        const resp::Node keys = tree.root().at(1);
        for (size_t i = 0; i < keys.size(); ++i)
          trace(server, {std::string(keys.at(i).text()), db,
                         std::max(1.0, key_count / static_cast<double>(keys.size())),
                         server.description()});
      });
}

void KeyCensus::trace(const backend::Server& server, KeyTally::Key key) {
  // A stray that the running settings don't find either is no loss.
  if (running_ && !is_at(running_->shard_of(key.name, key.db).primary(), server)) return;
  backend::Server& owner = wanted_->shard_of(key.name, key.db).primary();
  key.looked_for_on = owner.description();
  if (is_at(owner, server)) return tally_.add(key, false);
  ask(owner.connection(resp::Lane(key.db)), resp::command({"EXISTS", key.name}),
      [this, key](std::string_view reply) {
        if (reply.front() == ':')
          resp::number_in(reply) == 0 ? missing_.push_back(key) : tally_.add(key, false);
      });
}

void KeyCensus::ask(backend::Connection& connection, const std::string& request,
                    std::function<void(std::string_view)> then) {
  ++awaited_;
  const auto on_reply = [this, then = std::move(then)](const resp::Reply& reply) {
    --awaited_;
    if (!reply.unanswered) then(reply.bytes);
  };
  connection.send(on_reply).append(request);
}

void KeyCensus::close() {
  for (std::unique_ptr<Topology>* topology : {&running_, &wanted_}) {
    if (*topology) (*topology)->shut_down();
    topology->reset();
  }
}

}  // namespace heatsink::routing
