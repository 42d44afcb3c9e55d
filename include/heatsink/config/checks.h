#pragma once

#include <optional>
#include <string>

#include "heatsink/config/config.h"

namespace heatsink::config {

struct Mistake {
  std::string key;
  std::string problem;
};

// Checks how the settings fit together, which no single key's reader can, and loads the
// certificates into `config`.
std::optional<Mistake> complete(Config& config);

}  // namespace heatsink::config
