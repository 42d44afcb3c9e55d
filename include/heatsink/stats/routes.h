#pragma once

#include <map>
#include <string>
#include <string_view>

#include "heatsink/stats/board.h"

namespace heatsink::stats {

struct Response {
  int status;
  std::string body;
  const char* content_type = "application/json";
};

using Parameters = std::map<std::string, std::string>;

// Answers a GET. Reading changes nothing.
Response respond(const Board& board, std::string_view path, const Parameters& parameters, Time now);

Response error_response(int status, const std::string& message);

}  // namespace heatsink::stats
