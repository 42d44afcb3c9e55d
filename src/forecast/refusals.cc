#include "heatsink/forecast/refusals.h"

#include <algorithm>
#include <sstream>

#include "heatsink/base/text.h"
#include "heatsink/command/catalog.h"
#include "heatsink/config/admin_commands.h"
#include "heatsink/hot/cost/job.h"
#include "heatsink/routing/fanout/refusal.h"

namespace heatsink::forecast {
namespace {

constexpr size_t kMostRefusals = 1024;
constexpr size_t kMostPatterns = 8;
constexpr size_t kLongestTransactionName = 60;
constexpr std::string_view kUseHashTags =
    "Give its keys a common hash tag, as in {user1}:a and {user1}:b.";

// A script is named by the start of its SHA-1, since its text may hold values.
std::string name_of(const command::Call& call) {
  const std::string name = hot::Job{call.spec(), std::span(&call, 1), 0, 0, 0}.kind_text();
  const auto args = call.request().args;
  return call.spec().name == "acl" ? name + ' ' + to_upper(printable(args[1], 16)) : name;
}

bool needs_all_shards(const command::Spec& spec) {
  using enum command::Route;
  return spec.goes_to_all_shards() || spec.route == kInfo || spec.route == kScriptLoad ||
         spec.route == kScriptFlush || spec.route == kScriptExists;
}

// heatsink runs these itself, and only outside a transaction.
bool is_never_queued(const command::Spec& spec) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"auth", "hello", "wait", "client|reply", "client|tracking",
                                       "client|caching", "client|unblock"});
  return spec.route == command::Route::kOwn &&
         (spec.name.ends_with("subscribe") || std::ranges::count(kNames, spec.name) > 0);
}

}  // namespace

Refusals::Row& Refusals::add(const Line& line, std::string command, std::string_view reason) {
  if (rows_.size() >= kMostRefusals && !rows_.contains({command, reason})) command = "others";
  Row& row = rows_[{std::move(command), reason}];
  if (row.count++ == 0) std::tie(row.first_line, row.db) = std::pair(line.number, line.db);
  return row;
}

bool Refusals::refuse(const Line& line, const command::Call& call, std::string_view reason,
                      std::string_view setting, std::string remedy) {
  Row& row = add(line, name_of(call), reason);
  if (row.count == 1 && !setting.empty()) std::istringstream(std::string(setting)) >> row.setting;
  row.remedy = std::move(remedy);
  return true;
}

void Refusals::note_throttled(const Line& line, const command::Call& call) {
  refuse(line, call, "it is over a rule's limit_qps", "", "Raise that limit_qps.");
}

void Refusals::spread(KeySpread& keys, const command::Call& call, int db) {
  for (size_t i = 0; i < call.key_count(); ++i) {
    const routing::Place place = topology_.place_of(call.key(i), db);
    keys.is_apart |= std::exchange(keys.place, place).value_or(place) != place;
    const std::string_view prefix = prefixes_.prefix_of(call.key(i));
    const bool can_be_spelled = glob_prefix(prefix) == prefix && printable(prefix) == prefix;
    if (keys.patterns.size() <= kMostPatterns)
      keys.patterns.insert(concat({can_be_spelled ? prefix : "", "*"}));
  }
  if (!call.key_patterns().empty()) keys.patterns.insert("*");
}

void Refusals::add_apart(const Line& line, std::string command, std::string_view reason,
                         const KeySpread& keys) {
  Row& row = add(line, std::move(command), reason);
  if (row.patterns.size() <= kMostPatterns)
    row.patterns.insert(keys.patterns.begin(), keys.patterns.end());
  row.remedy = kUseHashTags;
}

bool Refusals::check(const Line& line, const command::Call& call, Connection& from) {
  const bool is_refused = check_alone(line, call, from);
  if (topology_.is_one_server()) return is_refused;
  script_.reset();
  if (!is_refused && call.spec().has(command::kRunsCode) &&
      call.spec().keys.kind == command::KeySpec::Kind::kCounted) {
    script_.emplace(call.request());
    script_spec_ = &call.spec();
    for (size_t i = 0; i < call.key_count(); ++i)
      declared_[tags_declared_++ % declared_.size()] = {
          hash_bytes(topology_.tag_of(call.key(i)), 0), line.at};
    script_keys_.reset();
    is_script_listed_ = false;
  }
  if (call.spec().name == "watch" && !line.is_from_unix_socket())
    spread(from.watched ? *from.watched : from.watched.emplace(), call, line.db);
  return is_refused || (from.transaction && check_transaction(line, call, from));
}

bool Refusals::check_alone(const Line& line, const command::Call& call, const Connection& from) {
  const command::Spec& spec = call.spec();
  const auto args = call.request().args;
  for (const config::Quota& quota : config_.quotas) {
    if (quota.limit_qps == 0 && quota.selects(call, line.db) &&
        quota.selects_sender(from.name, "default", from.endpoint))
      return refuse(line, call, "a quota bans it", "",
                    "Remove that quota, or give it a limit_qps above 0.");
  }
  if (config_.mode == config::Mode::kCluster && line.db != 0)
    return refuse(line, call, "it uses a database other than 0", R"({"mode": "ketama"})",
                  "Or keep the cluster, and move those keys to database 0.");
  if (spec.is_plain_data() && call.names_just_one_key()) return false;
  if (spec.route == command::Route::kUnsupported)
    return refuse(line, call, "heatsink doesn't support it", "", "Send it to Redis itself.");
  if (spec.has(command::kAdmin) && !config::allows_admin_command(config_, args))
    return refuse(line, call, "it is for administrators",
                  concat({R"({"admin_commands": [)",
                          Json::valueToQuotedString(name_of(call).c_str()), "]}"}));
  if ((spec.name == "cluster" || spec.name == "asking") &&
      config_.present_as != config::PresentAs::kCluster)
    return refuse(line, call, "heatsink looks like one plain Redis",
                  R"({"present_as": "cluster"})");
  if (from.transaction &&
      (is_never_queued(spec) || (spec.name == "select" && !topology_.is_one_server())))
    return refuse(line, call, "it can't be part of a transaction", "", "Send it before MULTI.");
  const std::string_view error = routing::refusal(topology_, call, line.db);
  if (error.empty()) return false;
  if (error == routing::kNeedsOneServer)
    return refuse(line, call, "it has no meaning across shards", "", "Send it to Redis itself.");
  KeySpread keys;
  spread(keys, call, line.db);
  if (!keys.is_apart) keys.patterns.insert("*");  // Only a whole database on one shard will do.
  add_apart(line, name_of(call), "its keys span shards", keys);
  return true;
}

bool Refusals::check_transaction(const Line& line, const command::Call& call, Connection& from) {
  Connection::Transaction& transaction = *from.transaction;
  // Redis shows a transaction's commands together, just before its EXEC. So on a Unix socket, where
  // clients look alike, what came a while earlier was another client's.
  if (line.is_from_unix_socket() && line.at - from.last_seen > Micros(200) &&
      line.request.bytes.size() < command::kMaxCachedBytes)
    transaction = {};
  if (call.spec().name != "exec") {
    if (!transaction.keys.place && from.watched) transaction.keys = *from.watched;
    spread(transaction.keys, call, line.db);
    transaction.needs_all_shards |= needs_all_shards(call.spec());
    const std::string name = ' ' + command::shown_name(call.spec());
    if (!transaction.commands.ends_with(name) &&
        transaction.commands.size() < kLongestTransactionName)
      transaction.commands += name;
    return false;
  }
  if (transaction.needs_all_shards &&
      (from.watched || (config_.mode == config::Mode::kCluster && transaction.keys.place))) {
    add(line, transaction.commands + " EXEC", "it has both keys and a command for every shard")
        .remedy = "Send that command by itself.";
    return true;
  }
  if (transaction.needs_all_shards) transaction.keys = {.is_apart = true, .patterns = {"*"}};
  if (!transaction.keys.is_apart ||
      (!from.watched && config_.cross_shard_multi == config::CrossShardMulti::kSplit))
    return false;
  const std::string name = concat({from.watched ? "WATCH " : "", transaction.commands, " EXEC"});
  add_apart(line, name, "the transaction spans shards", transaction.keys);
  return true;
}

// A script runs on the shard of its declared keys, so it would look for undeclared keys there too.
void Refusals::check_within_script(const Line& line, const command::Call& call) {
  if (!script_ || is_script_listed_ || call.key_count() == 0) return;
  const uint64_t tag = hash_bytes(topology_.tag_of(call.key(0)), 0);
  if (call.key_count() == 1 && std::ranges::any_of(declared_, [&](const auto& each) {
        return each.first == tag && line.at - each.second < Millis(100);
      }))
    return;
  const resp::Request request = script_->get();
  const command::Call script(*script_spec_, request);
  if (!script_keys_) {
    script_keys_.emplace();
    if (script.key_count() == 0 && config_.mode != config::Mode::kCluster)
      script_keys_->place = topology_.home_of(line.db);
    script_keys_->is_apart = script.key_count() == 0 && config_.mode == config::Mode::kCluster;
    spread(*script_keys_, script, line.db);
  }
  spread(*script_keys_, call, line.db);
  if (!script_keys_->is_apart) return;
  is_script_listed_ = true;
  if (script.key_count() == 0) script_keys_->patterns.insert("*");
  add_apart(line, name_of(script), "the script spans shards, with keys that it doesn't declare",
            *script_keys_);
}

// In a cluster only a hash tag can keep keys together.
void Refusals::offer_rules(const Row& row, Json::Value& item) const {
  const bool can_split = item["command"].asString().starts_with("MULTI ");
  if (can_split) {
    item["setting"]["cross_shard_multi"] = "split";
    item["remedy"] = concat({"It is then atomic on each shard only. Otherwise: ", row.remedy});
  }
  if (can_split || config_.mode == config::Mode::kCluster) return;
  const config::Backend& backend = config_.backends.front();
  const bool takes_all = row.patterns.size() > kMostPatterns || row.patterns.contains("*");
  for (const std::string& pattern : takes_all ? std::set<std::string>{"*"} : row.patterns) {
    Json::Value& rule = item["setting"]["rules"].append(Json::objectValue);
    rule["match"] = pattern;
    rule["db"] = row.db;
    rule["backend"] = backend.name.empty() ? backend.address.text : backend.name;
  }
  item["remedy"] = concat(
      {"Put those rules first. They move keys, so add them before there is data. Otherwise: ",
       row.remedy});
}

Json::Value Refusals::rows() const {
  std::vector<Json::Value> all;
  for (const auto& [subject, row] : rows_) {
    Json::Value& item = all.emplace_back();
    item["command"] = subject.first;
    item["reason"] = std::string(subject.second);
    item["count"] = row.count;
    item["first_line"] = row.first_line;
    item["setting"] = row.setting;
    item["remedy"] = row.remedy;
    if (!row.patterns.empty()) offer_rules(row, item);
  }
  std::ranges::stable_sort(all, std::greater(),
                           [](const Json::Value& item) { return item["count"].asUInt64(); });
  Json::Value list(Json::arrayValue);
  for (Json::Value& item : all) list.append(std::move(item));
  return list;
}

}  // namespace heatsink::forecast
