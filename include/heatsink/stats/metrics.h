#pragma once

#include <string>

#include "heatsink/stats/board.h"

namespace heatsink::stats {

// In Prometheus's text format.
std::string metrics_text(const Board& board);

}  // namespace heatsink::stats
