#pragma once

#include <optional>
#include <string>

#include "heatsink/config/config.h"

namespace heatsink::config {

struct Mistake {
  std::string key;
  std::string problem;
};

// Looks for what no one key's reader can see, and reads the certificates into `config`.
std::optional<Mistake> complete(Config& config);

}  // namespace heatsink::config
