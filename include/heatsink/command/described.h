#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "heatsink/command/spec.h"

namespace heatsink::command {

// A command as a backend describes it. The catalog points `spec` at the other two.
struct Described {
  std::string name;
  std::vector<KeySearch> searches;
  Spec spec{};
};

// The commands and subcommands in a RESP2 reply to COMMAND or COMMAND INFO. Where a description is
// in doubt, the spec takes the safe side: a write, of any key, or for administrators only.
std::vector<Described> read_descriptions(std::string_view reply);

}  // namespace heatsink::command
