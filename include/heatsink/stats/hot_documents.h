#pragma once

#include <json/value.h>

#include "heatsink/stats/board.h"

// The JSON about hot commands. docs/http.md describes every field.
namespace heatsink::stats {

Json::Value hotkeys_document(const Board& board, size_t limit, bool with_trends);
// The snapshot must have a fleet.
Json::Value fleet_document(const Board& board, size_t limit);
Json::Value history_document(const Board& board, size_t limit);

}  // namespace heatsink::stats
