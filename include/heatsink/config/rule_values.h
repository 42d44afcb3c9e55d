// The settings that are about commands and keys. Readers throw BadValue.
#pragma once

#include <json/value.h>

#include "heatsink/config/config.h"

namespace heatsink::config {

std::vector<std::string> read_commands(const Json::Value& value);
Json::Value show_commands(const std::vector<std::string>& commands);
std::vector<Rule> read_rules(const Json::Value& value);
Json::Value show_rules(const std::vector<Rule>& rules);

std::vector<std::string> read_cache_commands(const Json::Value& value);

// Needs the rules and cache_commands to be in `config` already.
std::vector<Words> read_prewarm(const Json::Value& value, const Config& config);

}  // namespace heatsink::config
