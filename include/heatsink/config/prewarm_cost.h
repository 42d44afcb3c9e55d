// What the `prewarm` list costs the backends while no client asks for anything.
#pragma once

#include <optional>
#include <string>

#include "heatsink/base/time.h"
#include "heatsink/config/config.h"

namespace heatsink::config {

// How often the list is checked for replies that are due to be renewed.
Millis prewarm_period(const Config& config);

// Commands a second, summed over the backends, if those answer promptly and no key is written.
double prewarm_commands_per_second(const Config& config);

// A warning with that figure and the remedy, if the figure is high enough to matter.
std::optional<std::string> prewarm_warning(const Config& config);

}  // namespace heatsink::config
