#pragma once

#include <json/json.h>

#include "heatsink/stats/board.h"

namespace heatsink::stats {

// docs/http.md describes every field. To be `of_fleet`, the snapshot must have one.
Json::Value senders_document(const Board& board, size_t limit, bool of_fleet);

}  // namespace heatsink::stats
