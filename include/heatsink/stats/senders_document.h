#pragma once

#include <json/json.h>

#include "heatsink/stats/board.h"

namespace heatsink::stats {

// docs/http.md describes every field. With `of_fleet`, the snapshot must have a fleet.
Json::Value senders_document(const Board& board, size_t limit, bool of_fleet);

}  // namespace heatsink::stats
