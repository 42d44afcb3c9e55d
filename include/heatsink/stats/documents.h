// The JSON that the routes answer with. docs/http.md describes every field.
#pragma once

#include <json/value.h>

#include "heatsink/stats/board.h"

namespace heatsink::stats {

Json::Value hotkeys_document(const Board& board, size_t limit);
Json::Value stats_document(const Board& board);

}  // namespace heatsink::stats
