#include "heatsink/stats/slowlog_document.h"

#include <algorithm>
#include <optional>
#include <span>

#include "heatsink/stats/documents.h"

namespace heatsink::stats {
namespace {

Json::Value text_or_null(const std::string& text) { return text.empty() ? Json::Value() : text; }

Json::Value micros_or_null(std::optional<Duration> duration) {
  return duration ? microseconds(*duration) : Json::Value();
}

Json::Value describe(const report::Snapshot& now, const report::SlowRequest& request) {
  Json::Value item;
  item["at_ms"] = now.unix_ms_at(request.at);
  item["command"] = request.command;
  item["key"] = request.key ? *request.key : Json::Value();
  item["db"] = request.db;
  if (request.is_key_cut) item["cut"] = true;
  item["keys"] = request.keys;
  item["backend"] = text_or_null(request.backend);
  item["client"] = text_or_null(request.client.name);
  item["client_address"] = text_or_null(request.client.address);
  item["client_id"] = request.client.id;
  if (!request.client.user.empty()) item["user"] = request.client.user;
  item["round_trip_us"] = micros_or_null(request.round_trip);
  item["reply_bytes"] = request.reply_bytes;
  return item;
}

}  // namespace

Json::Value slowlog_document(const Board& board, size_t limit) {
  const report::Snapshot& now = board.snapshot();
  report::SlowRequests all = *now.slow_requests;
  std::ranges::reverse(all.slow);
  std::ranges::stable_sort(all.large, std::greater(), &report::SlowRequest::reply_bytes);

  Json::Value document = dated_document(board);
  document["slow_from_us"] = microseconds(report::SlowRequests::kSlowFrom);
  document["large_from_bytes"] = report::SlowRequests::kLargeFrom;
  Json::Value& slow = document["slow"] = Json::arrayValue;
  for (const auto& request : std::span(all.slow).first(std::min(limit, all.slow.size()))) {
    Json::Value& item = slow.append(describe(now, request));
    item["redis_us"] = micros_or_null(request.redis_time);
    item["among"] = request.among;
    item["unanswered"] = request.unanswered;
    item["count"] = request.count;
  }
  Json::Value& large = document["large"] = Json::arrayValue;
  for (const auto& request : std::span(all.large).first(std::min(limit, all.large.size())))
    large.append(describe(now, request));
  return document;
}

}  // namespace heatsink::stats
