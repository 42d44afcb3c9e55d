#pragma once

#include <span>
#include <string>
#include <vector>

#include "heatsink/config/rule.h"

namespace heatsink::config {

// Names each rule that can never apply, because earlier ones match all that it does.
std::vector<std::string> hidden_rule_warnings(std::span<const Rule> rules);

}  // namespace heatsink::config
