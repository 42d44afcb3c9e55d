#pragma once

#include <string>

#include "heatsink/config/config.h"

namespace heatsink::forecast {

// Reads the capture at this path, or standard input for "-", and prints the report. Throws Error.
void analyze(const config::Config& config, const std::string& path, bool as_json);

}  // namespace heatsink::forecast
