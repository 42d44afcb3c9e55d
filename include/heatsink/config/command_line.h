#pragma once

#include <string>

#include "heatsink/config/load.h"

namespace heatsink::config {

struct CommandLine {
  enum class Action : uint8_t { kRun, kCheck, kHelp, kVersion };

  Action action = Action::kRun;
  std::string conf_path;
  Flags flags;
};

// Call it once. Throws Error; on an unknown flag gflags prints a line and exits.
CommandLine parse_command_line(int argc, char** argv);

std::string help_text();

}  // namespace heatsink::config
