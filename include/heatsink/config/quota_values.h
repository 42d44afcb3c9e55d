#pragma once

#include <json/json.h>

#include <string>
#include <vector>

#include "heatsink/config/quota.h"

namespace heatsink::config {

// Throws BadValue.
std::vector<Quota> read_quotas(const Json::Value& value);
Json::Value show_quota(const Quota& quota);
// Warns of each command in the quotas that Redis 7.0 lacks. It may be newer, or misspelled.
std::vector<std::string> quota_warnings(const std::vector<Quota>& quotas);

}  // namespace heatsink::config
