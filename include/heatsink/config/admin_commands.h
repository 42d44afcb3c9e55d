#pragma once

#include <json/value.h>

#include <span>
#include <string_view>
#include <vector>

#include "heatsink/config/config.h"

namespace heatsink::config {

// Each entry is a command, a command and its subcommand, or CONFIG SET and a parameter.
std::vector<Words> read_admin_commands(const Json::Value& value);
Json::Value show_admin_commands(const std::vector<Words>& entries);
// Whether the settings let clients make this request, which is for administrators.
bool allows_admin_command(const Config& config, std::span<const std::string_view> args);

}  // namespace heatsink::config
