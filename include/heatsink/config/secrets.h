#pragma once

#include <optional>
#include <string>
#include <vector>

#include "heatsink/config/checks.h"
#include "heatsink/config/config.h"

namespace heatsink::config {

// Puts into `config` the passwords that its *_password_file settings name.
std::optional<Mistake> read_password_files(Config& config);
// Warnings about passwords that look as if they were meant to name environment variables.
std::vector<std::string> secret_warnings(const Config& config);

}  // namespace heatsink::config
