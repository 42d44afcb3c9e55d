// The JSON that the routes answer with. docs/http.md describes every field.
#pragma once

#include <json/value.h>

#include <cmath>

#include "heatsink/stats/board.h"

namespace heatsink::stats {

Json::Value stats_document(const Board& board);
Json::Value alerts_document(const Board& board);
Json::Value timeline_document(const Board& board);

// Why the instance isn't ready for traffic, or empty if it is.
std::string_view why_not_ready(const report::Snapshot& now);

// The fields that every document starts with.
Json::Value dated_document(const Board& board);
inline Json::Int64 whole(double number) { return std::llround(number); }
inline Json::Int64 microseconds(Duration duration) {
  return std::chrono::round<Micros>(duration).count();
}
inline double two_places(double number) { return std::round(number * 100) / 100; }
inline Json::Value number_or_null(size_t rule) { return rule != 0 ? rule : Json::Value(); }
// Rounded down, so that 1 means every one.
inline double four_places(double share) { return std::floor(share * 1e4) / 1e4; }

}  // namespace heatsink::stats
