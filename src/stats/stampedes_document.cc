#include "heatsink/stats/stampedes_document.h"

#include "heatsink/report/shown.h"
#include "heatsink/stats/documents.h"

namespace heatsink::stats {

Json::Value stampedes_document(const Board& board, size_t limit) {
  const report::Snapshot& now = board.snapshot();
  Json::Value document = dated_document(board);
  document["times"] = now.stampedes.times;
  document["wasted_rebuilds"] = now.stampedes.wasted_rebuilds;
  document["miss_waits"] = now.proxy.miss_waits;
  document["miss_timeouts"] = now.proxy.miss_timeouts;
  document["old_values"] = now.proxy.old_values;
  document["waiting"] = now.misses_waiting;
  Json::Value& rows = document["stampedes"] = Json::arrayValue;
  for (const report::Stampede& stampede : now.stampedes.keys) {
    if (rows.size() == limit) break;
    const report::Label& label = *stampede.label;
    Json::Value& item = rows.append(report::describe_key(label));
    item["backend"] = label.backend;
    item["command"] = label.command;
    item["rule"] = number_or_null(label.rule);
    item["times"] = stampede.times;
    item["wasted_rebuilds"] = stampede.wasted_rebuilds;
    item["at_ms"] = now.unix_ms_at(stampede.at);
    item["misses"] = stampede.misses;
    item["rebuilds"] = stampede.rebuilds;
    item["rebuild_ms"] = std::chrono::round<Millis>(stampede.rebuild_time).count();
    item["miss_wait_ms"] = stampede.fitting_wait_ms();
  }
  return document;
}

}  // namespace heatsink::stats
