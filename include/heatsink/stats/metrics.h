#pragma once

#include <string>

#include "heatsink/stats/board.h"
#include "heatsink/stats/exposition.h"

namespace heatsink::stats {

// In Prometheus's text format.
std::string metrics_text(const Board& board);
// The part about senders, prefixes and quotas.
void write_sender_metrics(const report::Snapshot& now, Exposition& out);

}  // namespace heatsink::stats
