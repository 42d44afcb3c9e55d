#pragma once

#include <json/value.h>

#include <functional>
#include <string>
#include <vector>

#include "heatsink/config/config.h"

namespace heatsink::config {

// One key of the conf file. The reader, the flags, --help and /stats all work from these.
struct Setting {
  enum class Type : uint8_t { kText, kNumber, kBoolean, kWords, kObjects, kSecret };

  std::string name;
  Type type;
  std::string help;
  // Throws BadValue.
  std::function<void(const Json::Value&, Config&)> read;
  std::function<Json::Value(const Config&)> show;
  bool needs_restart = false;

  bool is_flag() const { return type != Type::kSecret && type != Type::kObjects; }
};

const std::vector<Setting>& settings();

// Every setting but the secrets.
Json::Value to_json(const Config& config);

}  // namespace heatsink::config
