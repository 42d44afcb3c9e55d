#include "heatsink/stats/routes.h"

#include <json/writer.h>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/stats/documents.h"
#include "heatsink/stats/hot_documents.h"
#include "heatsink/stats/metrics.h"
#include "heatsink/stats/senders_document.h"
#include "heatsink/stats/slowlog_document.h"
#include "heatsink/stats/stampedes_document.h"
#include "page_files.h"

namespace heatsink::stats {
namespace {

// The reactor hands over every 300 ms.
constexpr Seconds kStalledAfter{3};

Response json_response(const Json::Value& document, int status = 200) {
  Json::StreamWriterBuilder writer;
  writer["indentation"] = "  ";
  writer["enableYAMLCompatibility"] = true;  // Only drops the blank before each colon.
  writer["emitUTF8"] = true;
  writer["precision"] = 12;
  return {status, Json::writeString(writer, document) + "\n"};
}

// A request's parameters. Each reader throws Error.
class Query {
 public:
  Query(const Parameters& given, std::initializer_list<std::string_view> known) : given_(given) {
    for (const auto& [name, value] : given) {
      if (std::ranges::count(known, name) == 0)
        throw Error("this route has no parameter \"" + printable(name, 64) + '"');
    }
  }

  size_t limit() const {
    if (!given_.contains("limit")) return SIZE_MAX;
    const int64_t number = parse_integer(given_.at("limit")).value_or(-1);
    if (number < 0) throw Error("limit must be a whole number");
    return number;
  }

  // Whether a parameter that has two values has the one that isn't its default.
  bool chooses(const std::string& name, std::string_view usual, std::string_view other) const {
    if (!given_.contains(name) || given_.at(name) == usual) return false;
    if (given_.at(name) != other) throw Error(concat({name, " must be ", usual, " or ", other}));
    return true;
  }

 private:
  const Parameters& given_;
};

bool asks_for_fleet(const Board& board, const Query& query) {
  if (!query.chooses("scope", "local", "fleet")) return false;
  if (!board.snapshot().fleet)
    throw Error("this instance is in no fleet; set fleet_redis and fleet_name");
  return true;
}

Response hotkeys(const Board& board, const Query& query) {
  const bool with_trends = query.chooses("trend", "false", "true");
  return json_response(asks_for_fleet(board, query)
                           ? fleet_document(board, query.limit())
                           : hotkeys_document(board, query.limit(), with_trends));
}

Response senders(const Board& board, const Query& query) {
  return json_response(senders_document(board, query.limit(), asks_for_fleet(board, query)));
}

Response healthz(const Board& board, Time now) {
  if (now - board.snapshot().taken > kStalledAfter)
    return error_response(503, "the reactor has not turned for 3 s");
  Json::Value document;
  document["status"] = "ok";
  return json_response(document);
}

Response readyz(const Board& board, Time now) {
  const std::string_view obstacle = why_not_ready(board.snapshot());
  return obstacle.empty() ? healthz(board, now) : error_response(503, std::string(obstacle));
}

const char* content_type_of(std::string_view file) {
  if (file.ends_with(".html")) return "text/html; charset=utf-8";
  return file.ends_with(".css") ? "text/css; charset=utf-8" : "text/javascript; charset=utf-8";
}

Response route(const Board& board, std::string_view path, const Parameters& parameters, Time now) {
  if (path == "/hotkeys") return hotkeys(board, Query(parameters, {"limit", "scope", "trend"}));
  if (path == "/hotkeys/history")
    return json_response(history_document(board, Query(parameters, {"limit"}).limit()));
  if (path == "/senders") return senders(board, Query(parameters, {"limit", "scope"}));
  if (path == "/stampedes")
    return json_response(stampedes_document(board, Query(parameters, {"limit"}).limit()));
  if (path == "/slowlog")
    return json_response(slowlog_document(board, Query(parameters, {"limit"}).limit()));
  const auto plain = [&](Response response) {
    const Query none(parameters, {});
    return response;
  };
  if (path == "/stats") return plain(json_response(stats_document(board)));
  if (path == "/alerts") return plain(json_response(alerts_document(board)));
  if (path == "/timeline") return plain(json_response(timeline_document(board)));
  if (path == "/metrics")
    return plain({200, metrics_text(board), "text/plain; version=0.0.4; charset=utf-8"});
  // Health checkers and links add parameters of their own.
  if (path == "/healthz") return healthz(board, now);
  if (path == "/readyz") return readyz(board, now);
  for (const PageFile& file : page_files()) {
    if (file.path == (path == "/" ? "/page.html" : path))
      return {200, std::string(file.text), content_type_of(file.path)};
  }
  return error_response(404,
                        "no such route; try /, /hotkeys, /hotkeys/history, /alerts, /stats, "
                        "/senders, /stampedes, /slowlog, /timeline, /metrics, /healthz or /readyz");
}

}  // namespace

Response error_response(int status, const std::string& message) {
  Json::Value document;
  document["error"] = message;
  return json_response(document, status);
}

Response respond(const Board& board, std::string_view path, const Parameters& parameters,
                 Time now) {
  try {
    return route(board, path, parameters, now);
  } catch (const Error& error) {
    return error_response(400, error.what());
  }
}

}  // namespace heatsink::stats
