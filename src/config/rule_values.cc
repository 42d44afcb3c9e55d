#include "heatsink/config/rule_values.h"

#include <algorithm>
#include <charconv>

#include "heatsink/base/text.h"
#include "heatsink/command/call.h"
#include "heatsink/command/catalog.h"
#include "heatsink/command/table.h"
#include "heatsink/config/rule_set.h"
#include "heatsink/config/values.h"
#include "heatsink/resp/owned_request.h"

namespace heatsink::config {
namespace {

constexpr size_t kMaxRules = 1024;
constexpr size_t kMaxPrewarm = 1024;

struct NumberInRule {
  const char* name;
  std::optional<int64_t> Rule::*field;
  int64_t least;
  int64_t most;
};
constexpr std::array<NumberInRule, 6> kNumbersInRule{
    {{"min_bytes_per_second", &Rule::min_bytes_per_second, 1, kMaxBytes},
     {"min_qps", &Rule::min_qps, 1, kMaxQps},
     {"expire_ms", &Rule::expire_ms, 1, kDayMs},
     {"limit_qps", &Rule::limit_qps, 1, kMaxQps},
     {"stale_ms", &Rule::stale_ms, 0, kDayMs},
     {"miss_wait_ms", &Rule::miss_wait_ms, 0, 60'000}}};

// As the catalog has it: in lower case, with a bar before a subcommand.
std::string read_command_name(const Json::Value& value) {
  std::string name = to_lower(read_text(value));
  if (name.empty() || name != printable(name)) refuse(value, "the name of a command");
  std::ranges::replace(name, ' ', '|');
  return name;
}

uint64_t read_key_id(const Json::Value& value) {
  const std::string text = read_text(value);
  uint64_t id = 0;
  if (text.size() != 16 || std::from_chars(text.data(), &text[16], id, 16).ptr != &text[16])
    refuse(value, "the 16 digits of a key_id on /hotkeys");
  return id;
}

Rule read_rule(const Json::Value& value) {
  if (!value.isObject()) refuse(value, R"(a rule such as {"match": "session:*", "cache": false})");
  constexpr auto kKeys = std::to_array<std::string_view>(
      {"match", "key_id", "db", "command", "backend", "cache", "min_qps", "min_busy_percent",
       "min_bytes_per_second", "expire_ms", "consistency", "limit_qps", "stale_ms", "miss_wait_ms",
       "read_from"});
  refuse_unknown_keys(value, kKeys);
  Rule rule;
  read_member(value, "match", [&](const auto& match) { rule.match = read_text(match); });
  read_member(value, "key_id", [&](const auto& id) { rule.key_id = read_key_id(id); });
  read_member(value, "db", [&](const auto& db) { rule.db = read_integer(db, 0, INT32_MAX); });
  read_member(value, "backend", [&](const auto& backend) {
    rule.backend = read_text(backend);
    if (rule.backend.empty()) refuse(backend, "a backend's name or address");
  });
  read_member(value, "command", [&](const auto& names) { rule.commands = read_commands(names); });
  read_member(value, "min_busy_percent",
              [&](const auto& share) { rule.min_busy_percent = read_percent(share); });
  read_member(value, "cache", [&](const auto& cache) { rule.cache = read_boolean(cache); });
  read_member(value, "consistency", [&](const auto& choice) {
    rule.consistency = static_cast<Consistency>(read_choice(choice, kConsistencies));
  });
  read_member(value, "read_from", [&](const auto& choice) {
    rule.read_from = static_cast<ReadFrom>(read_choice(choice, kReadFroms));
  });
  for (const NumberInRule& number : kNumbersInRule) {
    read_member(value, number.name, [&](const auto& given) {
      rule.*number.field = read_integer(given, number.least, number.most);
    });
  }
  if (!rule.match && !rule.db && rule.commands.empty())
    throw BadValue(value, R"(expected a "match" or a "db" in this rule, or a "command")");
  if (rule.key_id && (!rule.match || !rule.backend.empty()))
    throw BadValue(value, R"(a rule with a "key_id" needs a "match", and can't have a "backend")");
  if (!rule.backend.empty() && !rule.commands.empty())
    throw BadValue(value, R"(a rule with a "command" can't have a "backend": a key has one place)");
  for (const command::Spec& spec : command::builtin_commands()) {
    if (rule.limit_qps && spec.keys.kind == command::KeySpec::Kind::kNone &&
        std::ranges::count(rule.commands, spec.name) > 0)
      throw BadValue(value, concat({"limit_qps is for each key, and ", command::shown_name(spec),
                                    " names none"}));
  }
  return rule;
}

// Why the command would never be cached, or nothing.
std::string_view obstacle_to_caching(const Words& words, const Config& config,
                                     const RuleSet& rules) {
  static const command::Catalog catalog;
  const resp::OwnedRequest owned(words);
  const resp::Request request = owned.get();
  if (request.bytes.size() > command::kMaxCachedBytes)
    return "is longer than the 16 KB that are cached";
  const command::Spec* spec = catalog.find(request.args);
  if (spec == nullptr) {
    const bool listed = std::ranges::any_of(config.cache_commands, [&](const std::string& name) {
      return equals_ignoring_case(words[0], name.substr(0, name.find('|')));
    });
    return listed ? "" : "is not a command of Redis 7.0, nor in cache_commands";
  }
  if (spec->effect != command::Effect::kPureRead) return "is not a cacheable read";
  if (!spec->accepts(words.size())) return "has the wrong number of arguments";
  const command::Call call(*spec, request);
  for (size_t i = 0; i < call.key_count(); ++i) {
    const Rule* rule =
        rules.first_match(call.key(i), static_cast<int>(config.redis_db), spec->name);
    if (rule != nullptr && !rule->cache.value_or(true))
      return "reads a key that a rule keeps out of the cache";
    if ((rule != nullptr && rule->consistency ? *rule->consistency : config.consistency) ==
        Consistency::kLinearizable)
      return R"(reads a key whose consistency is "linearizable", which keeps no reply to prewarm)";
  }
  return call.key_count() > 0 ? "" : "names no key";
}

}  // namespace

std::vector<std::string> read_commands(const Json::Value& value) {
  if (value.isString()) return {read_command_name(value)};
  if (!value.isArray() || value.empty())
    refuse(value, R"(a command, or a list such as ["EVAL", "EVALSHA"])");
  std::vector<std::string> names;
  for (const Json::Value& item : value) names.push_back(read_command_name(item));
  return names;
}

Json::Value show_commands(const std::vector<std::string>& commands) {
  Json::Value list(Json::arrayValue);
  for (std::string name : commands) {
    std::ranges::replace(name, '|', ' ');
    list.append(to_upper(name));
  }
  return list;
}

std::vector<Rule> read_rules(const Json::Value& value) {
  if (!value.isArray() || value.size() > kMaxRules) refuse(value, "a list of up to 1024 rules");
  std::vector<Rule> rules;
  for (const Json::Value& item : value) rules.push_back(read_rule(item));
  return rules;
}

Json::Value show_rules(const std::vector<Rule>& rules) {
  Json::Value list(Json::arrayValue);
  for (const Rule& rule : rules) {
    Json::Value& item = list.append(Json::objectValue);
    if (rule.match) item["match"] = printable(*rule.match, SIZE_MAX);
    if (rule.key_id) item["key_id"] = hex_of(*rule.key_id);
    if (rule.db) item["db"] = *rule.db;
    if (!rule.backend.empty()) item["backend"] = rule.backend;
    if (rule.read_from)
      item["read_from"] = std::string(kReadFroms[static_cast<size_t>(*rule.read_from)]);
    if (!rule.commands.empty()) item["command"] = show_commands(rule.commands);
    if (rule.min_busy_percent) item["min_busy_percent"] = *rule.min_busy_percent;
    if (rule.cache) item["cache"] = *rule.cache;
    if (rule.consistency)
      item["consistency"] = std::string(kConsistencies[static_cast<size_t>(*rule.consistency)]);
    for (const NumberInRule& number : kNumbersInRule) {
      if (rule.*number.field) item[number.name] = *(rule.*number.field);
    }
  }
  return list;
}

std::vector<std::string> read_cache_commands(const Json::Value& value) {
  if (!value.isArray()) refuse(value, R"(a list of commands, such as ["JSON.GET"])");
  std::vector<std::string> names;
  for (const Json::Value& item : value) {
    const std::string& name = names.emplace_back(read_command_name(item));
    const auto builtin = command::builtin_commands();
    const auto known = std::ranges::find(builtin, name, &command::Spec::name);
    if (known != builtin.end() && known->effect != command::Effect::kPureRead) {
      refuse(item, "a command whose reply depends only on the keys that it reads");
    }
  }
  return names;
}

std::vector<Words> read_prewarm(const Json::Value& value, const Config& config) {
  if (!value.isArray() || value.size() > kMaxPrewarm)
    refuse(value, "a list of up to 1024 commands");
  const RuleSet rules(config.rules);
  std::vector<Words> commands;
  for (const Json::Value& item : value) {
    if (!item.isArray() || item.empty())
      refuse(item, R"(a command as a list of strings, such as ["GET", "stock:42"])");
    Words& words = commands.emplace_back();
    for (const Json::Value& word : item) words.push_back(read_text(word));
    const std::string_view obstacle = obstacle_to_caching(words, config, rules);
    if (!obstacle.empty())
      throw BadValue(item, concat({"this ", printable(words[0], 64), " ", obstacle}));
  }
  return commands;
}

}  // namespace heatsink::config
