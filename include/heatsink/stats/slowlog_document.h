#pragma once

#include <json/value.h>

#include "heatsink/stats/board.h"

namespace heatsink::stats {

// docs/http.md describes every field.
Json::Value slowlog_document(const Board& board, size_t limit);

}  // namespace heatsink::stats
