#include "heatsink/config/quota_values.h"

#include <algorithm>
#include <array>

#include "heatsink/base/text.h"
#include "heatsink/command/table.h"
#include "heatsink/config/rule_values.h"
#include "heatsink/config/values.h"

namespace heatsink::config {
namespace {

constexpr size_t kMaxQuotas = 256;

Quota read_quota(const Json::Value& value) {
  if (!value.isObject()) refuse(value, R"(a quota such as {"client": "etl*", "limit_qps": 2000})");
  constexpr auto kKeys = std::to_array<std::string_view>(
      {"client", "user", "host", "match", "db", "command", "limit_qps"});
  refuse_unknown_keys(value, kKeys);
  if (!value.isMember("limit_qps")) throw BadValue(value, R"(expected a "limit_qps")");
  if (value.size() == 1)
    throw BadValue(value, R"(expected a "client", "user", "host", "match", "db" or "command")");

  Quota quota;
  read_member(value, "client", [&](const auto& name) { quota.client = read_text(name); });
  read_member(value, "user", [&](const auto& user) { quota.user = read_text(user); });
  read_member(value, "host", [&](const auto& host) { quota.host = read_network(host); });
  read_member(value, "match", [&](const auto& match) { quota.match = read_text(match); });
  read_member(value, "db", [&](const auto& db) { quota.db = read_integer(db, 0, INT32_MAX); });
  read_member(value, "command", [&](const auto& names) { quota.commands = read_commands(names); });
  read_member(value, "limit_qps",
              [&](const auto& limit) { quota.limit_qps = read_integer(limit, 0, kMaxQps); });
  for (const command::Spec& spec : command::builtin_commands()) {
    if (quota.match && spec.keys.kind == command::KeySpec::Kind::kNone &&
        spec.route != command::Route::kContainer &&
        std::ranges::count(quota.commands, spec.name) > 0)
      throw BadValue(value,
                     concat({"match is for keys, and ", command::shown_name(spec), " names none"}));
  }
  return quota;
}

}  // namespace

std::vector<Quota> read_quotas(const Json::Value& value) {
  if (!value.isArray() || value.size() > kMaxQuotas) refuse(value, "a list of up to 256 quotas");
  std::vector<Quota> quotas;
  for (const Json::Value& item : value) {
    try {
      quotas.push_back(read_quota(item));
    } catch (BadValue& bad) {
      BadValue named(item, concat({"quota ", std::to_string(quotas.size() + 1), ": ", bad.what()}));
      named.offset = bad.offset;
      throw BadValue(named);
    }
  }
  return quotas;
}

Json::Value show_quota(const Quota& quota) {
  Json::Value item;
  if (quota.client) item["client"] = printable(*quota.client, SIZE_MAX);
  if (quota.user) item["user"] = printable(*quota.user, SIZE_MAX);
  if (quota.host) item["host"] = quota.host->text;
  if (quota.match) item["match"] = printable(*quota.match, SIZE_MAX);
  if (quota.db) item["db"] = *quota.db;
  if (!quota.commands.empty()) item["command"] = show_commands(quota.commands);
  item["limit_qps"] = quota.limit_qps;
  return item;
}

std::vector<std::string> quota_warnings(const std::vector<Quota>& quotas) {
  std::vector<std::string> warnings;
  for (size_t i = 0; i < quotas.size(); ++i) {
    for (const std::string& name : quotas[i].commands) {
      if (std::ranges::count(command::builtin_commands(), name, &command::Spec::name) > 0) continue;
      warnings.push_back(concat({"quota ", std::to_string(i + 1), " names ", to_upper(name),
                                 ", which is no command of Redis 7.0; check its spelling"}));
    }
  }
  return warnings;
}

}  // namespace heatsink::config
