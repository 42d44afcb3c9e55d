#pragma once

#include <json/json.h>

#include "heatsink/stats/board.h"

namespace heatsink::stats {

// docs/http.md describes every field.
Json::Value stampedes_document(const Board& board, size_t limit);

}  // namespace heatsink::stats
