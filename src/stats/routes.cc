#include "heatsink/stats/routes.h"

#include <json/writer.h>

#include "heatsink/base/text.h"
#include "heatsink/stats/documents.h"

namespace heatsink::stats {
namespace {

// The reactor hands over every 300 ms.
constexpr Seconds kStalledAfter{3};

Response json_response(int status, const Json::Value& document) {
  Json::StreamWriterBuilder writer;
  writer["indentation"] = "  ";
  writer["enableYAMLCompatibility"] = true;  // Only drops the blank before each colon.
  writer["emitUTF8"] = true;
  writer["precision"] = 12;
  return {status, Json::writeString(writer, document) + "\n"};
}

Response hotkeys(const Board& board, const Parameters& parameters) {
  size_t limit = SIZE_MAX;
  if (const auto given = parameters.find("limit"); given != parameters.end()) {
    const std::optional<int64_t> number = parse_integer(given->second);
    if (!number || *number < 0) return error_response(400, "limit must be a whole number");
    limit = *number;
  }
  return json_response(200, hotkeys_document(board, limit));
}

Response healthz(const Board& board, Time now) {
  if (now - board.snapshot().taken > kStalledAfter) {
    return error_response(503, "the reactor has not turned for 3 s");
  }
  Json::Value document;
  document["status"] = "ok";
  return json_response(200, document);
}

}  // namespace

Response error_response(int status, const std::string& message) {
  Json::Value document;
  document["error"] = message;
  return json_response(status, document);
}

Response respond(const Board& board, std::string_view path, const Parameters& parameters,
                 Time now) {
  if (path == "/hotkeys") return hotkeys(board, parameters);
  if (path == "/stats") return json_response(200, stats_document(board));
  if (path == "/healthz") return healthz(board, now);
  return error_response(404, "no such route; try /hotkeys, /stats or /healthz");
}

}  // namespace heatsink::stats
