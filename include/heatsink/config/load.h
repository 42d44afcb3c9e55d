#pragma once

#include <map>
#include <string>
#include <vector>

#include "heatsink/config/checks.h"
#include "heatsink/config/conf_file.h"
#include "heatsink/config/config.h"

namespace heatsink::config {

// Settings given on the command line, by name, as they were typed.
using Flags = std::map<std::string, std::string>;

// Where the settings come from: the defaults, then the file, then the flags.
class Source {
 public:
  // With an empty path there is no file.
  Source(std::string path, Flags flags) : path_(std::move(path)), flags_(std::move(flags)) {}

  // Reads and validates the settings. Throws Error.
  Config load();

  struct Reloaded {
    Config config;
    std::vector<std::string> warnings;  // About edits that aren't in `config`, and costly settings.
  };
  // Reads the file again. What needs a restart stays as it is in `running`. Throws Error.
  Reloaded reload(const Config& running);

 private:
  Config read_file() const;
  Config with_flags(Config config) const;
  Config completed(Config config) const;
  Config with_passwords(Config config) const;
  [[noreturn]] void refuse_setting(const Mistake& mistake) const;

  std::string path_;
  Flags flags_;
  Config file_at_start_;
};

// Warnings about settings that are allowed, but are likely to be mistakes.
std::vector<std::string> warnings_about(const Config& config);
// The defaults, as changed by the file. Throws Error.
Config settings_in(const ConfFile& file);

}  // namespace heatsink::config
