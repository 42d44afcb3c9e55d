// Any file is either read, or refused in one line that names it.
#include <cstdlib>

#include "heatsink/base/error.h"
#include "heatsink/config/load.h"
#include "heatsink/config/settings.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace config = heatsink::config;
  try {
    config::to_json(config::settings_in({"the.conf", {reinterpret_cast<const char*>(data), size}}));
  } catch (const heatsink::Error& error) {
    const std::string_view message = error.what();
    if (!message.starts_with("the.conf:") || message.find('\n') != std::string_view::npos)
      std::abort();
  }
  return 0;
}
