#include "heatsink/config/admin_commands.h"

#include <algorithm>
#include <sstream>
#include <string>

#include "heatsink/base/text.h"
#include "heatsink/command/catalog.h"
#include "heatsink/config/values.h"

namespace heatsink::config {
namespace {

Words read_entry(const Json::Value& value) {
  static const command::Catalog catalog;
  const std::string text = to_lower(read_text(value));
  std::istringstream stream(text);
  Words words;
  for (std::string word; stream >> word;) words.push_back(word);
  const bool is_parameter = words.size() == 3 && words[0] == "config" && words[1] == "set";
  if (words.empty() || (words.size() > 2 && !is_parameter) || text != printable(text))
    refuse(value, R"(a command such as "MONITOR", "SLOWLOG GET" or "CONFIG SET maxmemory")");
  const std::vector<std::string_view> args(words.begin(), words.end());
  if (const command::Spec* spec = catalog.find(args);
      spec != nullptr && spec->route == command::Route::kUnsupported)
    refuse(value, "a command that heatsink can forward");
  return words;
}

}  // namespace

std::vector<Words> read_admin_commands(const Json::Value& value) {
  if (!value.isArray()) refuse(value, R"(a list such as ["CONFIG SET notify-keyspace-events"])");
  std::vector<Words> entries;
  for (const Json::Value& item : value) entries.push_back(read_entry(item));
  return entries;
}

Json::Value show_admin_commands(const std::vector<Words>& entries) {
  Json::Value list(Json::arrayValue);
  for (const Words& words : entries) {
    std::string text = to_upper(words[0]);
    for (size_t i = 1; i < words.size(); ++i)
      text += ' ' + (i == 1 ? to_upper(words[i]) : words[i]);
    list.append(text);
  }
  return list;
}

bool allows_admin_command(const Config& config, std::span<const std::string_view> args) {
  const auto starts_as = [&](std::span<const std::string> words) {
    return words.size() <= args.size() &&
           std::ranges::equal(args.first(words.size()), words,
                              [](std::string_view arg, std::string_view word) {
                                return equals_ignoring_case(arg, word);
                              });
  };
  // These change nothing, and Redis judges by the client's own user whether it may see them.
  const bool is_for_redis_to_judge =
      config.auth == Auth::kBackend &&
      (starts_as(Words{"acl", "whoami"}) || starts_as(Words{"slowlog", "get"}));
  if (config.allow_admin || is_for_redis_to_judge) return true;
  const std::vector<Words>& entries = config.admin_commands;
  if (std::ranges::any_of(entries,
                          [&](const Words& words) { return words.size() < 3 && starts_as(words); }))
    return true;
  // One CONFIG SET may change several parameters.
  for (size_t i = 2; i < args.size(); i += 2) {
    if (std::ranges::count(entries, Words{"config", "set", to_lower(args[i].substr(0, 256))}) == 0)
      return false;
  }
  return args.size() > 2 && starts_as(Words{"config", "set"});
}

}  // namespace heatsink::config
