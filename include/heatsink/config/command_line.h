#pragma once

#include <optional>
#include <string>

#include "heatsink/config/load.h"

namespace heatsink::config {

struct CommandLine {
  enum class Action : uint8_t { kRun, kCheck, kAnalyze, kImport, kReload, kHelp, kVersion };

  Action action = Action::kRun;
  std::string conf_path;
  Flags flags;
  std::optional<std::string> against_path;  // For kCheck.
  std::string import_path;                  // For kImport, as is the next field.
  std::optional<std::string> pool;
  std::string capture_path;  // For kAnalyze, as is the next field.
  bool wants_json = false;
  int process = 0;  // For kReload.
};

// Call it once. Throws Error; on an unknown flag gflags prints a line and exits.
CommandLine parse_command_line(int argc, char** argv);

std::string help_text();

}  // namespace heatsink::config
