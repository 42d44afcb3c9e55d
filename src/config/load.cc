#include "heatsink/config/load.h"

#include <charconv>
#include <cmath>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/config/checks.h"
#include "heatsink/config/hidden_rules.h"
#include "heatsink/config/prewarm_cost.h"
#include "heatsink/config/quota_values.h"
#include "heatsink/config/secrets.h"
#include "heatsink/config/settings.h"
#include "heatsink/config/values.h"

namespace heatsink::config {
namespace {

// What the flag's text would be in the file. Text that isn't of the right type stays text, for
// the setting's reader to refuse.
Json::Value flag_value(Setting::Type type, const std::string& text) {
  if (type == Setting::Type::kBoolean) return text == "true";
  if (type == Setting::Type::kNumber) {
    double number = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, number);
    if (error == std::errc() && stop == end && std::isfinite(number)) return number;
  }
  if (type != Setting::Type::kWords) return text;
  Json::Value list(Json::arrayValue);
  for (size_t at = 0; (at = text.find_first_not_of(", ", at)) != std::string::npos;) {
    const size_t end = text.find_first_of(", ", at);
    list.append(text.substr(at, end - at));
    at = end;
  }
  return list;
}

}  // namespace

Config settings_in(const ConfFile& file) {
  Config config;
  std::string context;
  try {
    std::vector<std::string_view> known;
    for (const Setting& setting : settings()) known.emplace_back(setting.name);
    refuse_unknown_keys(file.root(), known);
    for (const Setting& setting : settings()) {
      context = setting.name + ": ";
      if (file.root().isMember(setting.name)) setting.read(file.root()[setting.name], config);
    }
  } catch (const BadValue& bad) {
    throw Error(concat({file.place(bad.offset), ": ", context, bad.what()}));
  }
  return config;
}

Config Source::read_file() const {
  return path_.empty() ? Config() : settings_in(ConfFile::read(path_));
}

Config Source::with_flags(Config config) const {
  for (const Setting& setting : settings()) {
    const auto flag = flags_.find(setting.name);
    if (flag == flags_.end()) continue;
    try {
      setting.read(flag_value(setting.type, flag->second), config);
    } catch (const BadValue& bad) {
      throw Error(concat({"--", setting.name, ": ", bad.what()}));
    }
  }
  return config;
}

Config Source::with_passwords(Config config) const {
  if (const std::optional<Mistake> mistake = read_password_files(config)) refuse_setting(*mistake);
  return config;
}

Config Source::completed(Config config) const {
  if (const std::optional<Mistake> mistake = complete(config)) refuse_setting(*mistake);
  return config;
}

void Source::refuse_setting(const Mistake& mistake) const {
  std::string where = "--";
  if (!flags_.contains(mistake.key) && !path_.empty()) {
    const ConfFile file = ConfFile::read(path_);
    where = file.place(file.root()[mistake.key].getOffsetStart()) + ": ";
  }
  throw Error(concat({where, mistake.key, ": ", mistake.problem}));
}

std::vector<std::string> warnings_about(const Config& config) {
  std::vector<std::string> warnings = secret_warnings(config);
  if (const auto warning = prewarm_warning(config)) warnings.push_back(*warning);
  std::ranges::move(hidden_rule_warnings(config.rules), std::back_inserter(warnings));
  std::ranges::move(quota_warnings(config.quotas), std::back_inserter(warnings));
  return warnings;
}

Config Source::load() {
  file_at_start_ = read_file();
  return completed(with_passwords(with_flags(file_at_start_)));
}

Source::Reloaded Source::reload(const Config& running) {
  if (path_.empty()) throw Error("there is no file to read: heatsink was started without --conf");
  const Config file = read_file();
  // A file that is accepted must also survive a restart.
  Reloaded result{completed(with_passwords(with_flags(file))), {}};
  if (result.config.mode != running.mode) throw Error("mode needs a restart to change");
  if (result.config.auth != running.auth) throw Error("auth needs a restart to change");
  // Clients that are connected would stay in the old database, while new ones used the new.
  if (result.config.redis_db != running.redis_db) throw Error("redis_db needs a restart to change");
  for (const Setting& setting : settings()) {
    const Json::Value in_file = setting.show(file);
    if (setting.is_flag() && in_file != setting.show(result.config) &&
        in_file != setting.show(file_at_start_)) {
      result.warnings.push_back(concat({setting.name, " was edited in ", path_, ", but the flag --",
                                        setting.name, " overrides it"}));
    }
  }
  for (const Setting& setting : settings()) {
    const Json::Value in_force = setting.show(running);
    if (!setting.needs_restart || setting.show(result.config) == in_force) continue;
    const std::string shown = in_force.isArray() ? "as it was" : in_force.asString();
    result.warnings.push_back(concat(
        {setting.name, " needs a restart to change; it is still ", shown.empty() ? "off" : shown}));
    setting.read(in_force, result.config);
  }
  result.config = completed(std::move(result.config));
  for (const std::string& warning : warnings_about(result.config))
    result.warnings.push_back(warning);
  return result;
}

}  // namespace heatsink::config
