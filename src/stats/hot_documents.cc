#include "heatsink/stats/hot_documents.h"

#include "heatsink/base/text.h"
#include "heatsink/report/shown.h"
#include "heatsink/stats/documents.h"

namespace heatsink::stats {
namespace {

constexpr std::array kCacheStates{"cached",         "write",    "uncacheable",  "excluded",
                                  "no_room",        "churning", "unprofitable", "shared",
                                  "in_transaction", "watched",  "tracked",      "failing",
                                  "throttled",      "stale",    "unconfirmed"};
constexpr std::array kReasons{"rate", "time", "bytes"};

Json::Value describe_trend(const std::vector<double>& trend) {
  Json::Value list(Json::arrayValue);
  for (const double qps : trend) list.append(whole(qps));
  return list;
}

Json::Value describe(const report::Label& label) {
  Json::Value item = report::describe_key(label);
  item["cmd"] = label.command;
  item["backend"] = label.backend;
  if (!label.user.empty()) item["user"] = label.user;
  return item;
}

Json::Value describe(const report::Senders& senders, uint64_t samples, double qps) {
  Json::Value list(Json::arrayValue);
  for (const report::SenderCount& sender : senders) {
    if (!sender.name) break;
    const double share = static_cast<double>(sender.samples) / static_cast<double>(samples);
    Json::Value& item = list.append(Json::objectValue);
    item["client"] = *sender.name;
    item["share"] = four_places(share);
    item["qps"] = whole(share * qps);
  }
  return list;
}

Json::Value describe(const Listed& listed, bool with_trend) {
  const report::HotRow& row = listed.row;
  Json::Value item = describe(*row.label);
  item["state"] = kCacheStates[static_cast<size_t>(row.state)];
  item["rule"] = number_or_null(row.label->rule);
  item["qps"] = whole(row.qps());
  item["reason"] = kReasons[static_cast<size_t>(row.reason)];
  item["busy_percent"] = two_places(row.busy_percent());
  item["hit_qps"] = whole(row.qps() * row.hit_rate);
  item["hit_rate"] = four_places(row.hit_rate);
  item["error_qps"] = whole(row.qps() * row.error_rate);
  item["throttled_qps"] = whole(row.qps() * row.throttled_rate);
  item["avg_latency_us"] =
      microseconds(row.samples.total_latency / std::max<int64_t>(row.samples.timed, 1));
  item["max_latency_us"] = microseconds(row.samples.max_latency);
  item["reply_bytes"] = row.reply_bytes;
  item["bytes_per_second"] = whole(row.bytes_per_second());
  item["hot_since_ms"] = listed.episode.start_ms;
  item["top_clients"] = describe(row.senders, row.samples.requests, row.qps());
  if (with_trend) item["trend"] = describe_trend(listed.trend);
  return item;
}

Json::Value describe_key_or_kind(const report::Label& label) {
  Json::Value item = label.command.empty() ? report::describe_key(label) : Json::Value();
  if (!label.command.empty()) item["kind"] = label.command;
  item["backend"] = label.backend;
  return item;
}

Json::Value describe(const report::LoadRow& row) {
  Json::Value item = describe_key_or_kind(*row.label);
  if (!row.is_kind()) item["key_id"] = hex_of(row.id);  // A fleet's labels lack it.
  item["reason"] = kReasons[static_cast<size_t>(row.reason)];
  item["qps"] = whole(row.load.requests);
  item["busy_percent"] = two_places(row.load.busy_percent());
  item["bytes_per_second"] = whole(row.load.bytes);
  item["redis_percent"] = two_places(100 * row.load.sent / std::max(row.load.requests, 1e-9));
  return item;
}

// As the lists "keys" and "kinds", the costliest first. `add_more` completes each item.
template <typename AddMore>
void list_loads(Json::Value& document, const std::vector<report::LoadRow>& loads, size_t limit,
                AddMore add_more) {
  std::vector<report::LoadRow> rows = loads;
  std::ranges::stable_sort(rows, std::greater(), [](const report::LoadRow& row) {
    return std::pair(std::round(row.load.busy_percent()), row.load.requests);
  });
  document["keys"] = document["kinds"] = Json::arrayValue;
  const size_t kinds = std::ranges::count_if(rows, &report::LoadRow::is_kind);
  document["totals"]["kinds"] = kinds;
  document["totals"]["keys"] = rows.size() - kinds;
  for (const report::LoadRow& row : rows) {
    Json::Value& list = document[row.is_kind() ? "kinds" : "keys"];
    if (list.size() < limit) add_more(list.append(describe(row)), row);
  }
}

Json::Value describe(const Episode& episode, bool is_over, Json::Value item) {
  item["reason"] = kReasons[static_cast<size_t>(episode.reason)];
  item["peak_busy_percent"] = two_places(episode.peak_busy_percent);
  item["start_ms"] = episode.start_ms;
  item["end_ms"] = is_over ? Json::Value(episode.end_ms) : Json::Value();
  item["peak_qps"] = whole(episode.peak_qps);
  for (const std::string& name : episode.commands_at_peak) item["commands"].append(name);
  item["top_clients"] =
      describe(episode.senders_at_peak, episode.samples_at_peak, episode.peak_qps);
  return item;
}

}  // namespace

Json::Value hotkeys_document(const Board& board, size_t limit, bool with_trends) {
  Json::Value document = dated_document(board);
  document["window_ms"] = board.snapshot().config->stats_window_ms;
  Json::Value& list = document["hotkeys"] = Json::arrayValue;
  for (const Listed* listed : board.hottest(limit)) list.append(describe(*listed, with_trends));
  document["totals"]["hotkeys"] = board.listed_count();
  document["left_out"] = board.snapshot().loads_left_out;
  list_loads(document, board.snapshot().loads, limit,
             [&](Json::Value& item, const report::LoadRow& row) {
               item["hot_since_ms"] = board.load_episodes().at(row.id).start_ms;
               item["top_clients"] = describe(row.senders, row.samples, row.load.requests);
               const auto* sender = row.senders.begin();
               for (Json::Value& top : item["top_clients"])
                 top["busy_percent"] = two_places(sender++->time_share * row.load.busy_percent());
               item["error_qps"] = whole(std::min(row.fates.errors, row.load.requests));
               item["throttled_qps"] = whole(row.fates.throttled);
               item["slow_lane_qps"] = whole(row.fates.costly);
               item["replica_qps"] = whole(row.fates.at_replicas);
               if (with_trends) item["trend"] = describe_trend(board.load_trend(row.id));
               if (row.is_kind()) return;
               Json::Value& commands = item["commands"] = Json::arrayValue;
               for (const auto& [name, load, only_reads, queued, rule] : row.commands) {
                 Json::Value& command = commands.append(Json::objectValue);
                 command["name"] = name;
                 command["read_only"] = only_reads;
                 if (!queued.empty()) command["queued"] = queued;
                 command["rule"] = number_or_null(rule);
                 command["redis_qps"] = whole(load.sent);
                 command["qps"] = whole(load.requests);
                 command["busy_percent"] = two_places(load.busy_percent());
               }
             });
  return document;
}

Json::Value fleet_document(const Board& board, size_t limit) {
  const report::Snapshot& now = board.snapshot();
  report::FleetStatus fleet = *now.fleet;
  std::ranges::sort(fleet.rows, std::greater(), &report::FleetRow::qps);
  std::ranges::sort(fleet.members, {}, &report::FleetMember::name);
  fleet.rows.resize(std::min(limit, fleet.rows.size()));

  Json::Value document = dated_document(board);
  document["fleet_name"] = now.config->fleet_name;
  document["connected"] = fleet.connected;
  document["totals"]["hotkeys"] = now.fleet->rows.size();
  Json::Value& rows = document["hotkeys"] = Json::arrayValue;
  for (const report::FleetRow& row : fleet.rows) {
    Json::Value& item = rows.append(describe(*row.label));
    item["qps"] = row.qps;
    item["members"] = row.members;
  }
  list_loads(document, fleet.loads, limit,
             [](Json::Value& item, const report::LoadRow& row) { item["members"] = row.members; });
  Json::Value& members = document["members"] = Json::arrayValue;
  for (const report::FleetMember& member : fleet.members) {
    Json::Value& item = members.append(Json::objectValue);
    item["name"] = member.name;
    item["self"] = member.is_self;
    item["qps"] = member.qps;
    item["last_heard_ms"] = now.unix_ms_at(member.last_heard);
    item["placement"] = member.placement ? hex_of(*member.placement) : Json::Value();
  }
  Json::Value& departed = document["departed"] = Json::arrayValue;
  for (const report::FleetMember& member : board.departures().all()) {
    Json::Value& item = departed.append(Json::objectValue);
    item["name"] = member.name;
    item["last_heard_ms"] = now.unix_ms_at(member.last_heard);
  }
  return document;
}

Json::Value history_document(const Board& board, size_t limit) {
  Json::Value document = dated_document(board);
  Json::Value& list = document["episodes"] = Json::arrayValue;
  for (const Listed* listed : board.hottest(limit))
    list.append(describe(listed->episode, false, describe(*listed->episode.label)));
  const std::deque<Episode>& past = board.past_episodes().all();
  for (auto episode = past.rbegin(); episode != past.rend() && list.size() < limit; ++episode)
    list.append(describe(*episode, true, describe(*episode->label)));

  document["keys"] = document["kinds"] = Json::arrayValue;
  Json::Value& totals = document["totals"];
  totals["episodes"] = board.listed_count() + past.size();
  totals["keys"] = totals["kinds"] = 0;
  const auto add = [&](const Episode& episode, bool is_over) {
    const char* name = episode.label->command.empty() ? "keys" : "kinds";
    totals[name] = totals[name].asInt() + 1;
    Json::Value& own = document[name];
    if (own.size() < limit)
      own.append(describe(episode, is_over, describe_key_or_kind(*episode.label)));
  };
  for (const auto& [id, episode] : board.load_episodes()) add(episode, false);
  const std::deque<Episode>& past_loads = board.past_load_episodes().all();
  std::for_each(past_loads.rbegin(), past_loads.rend(),
                [&](const Episode& episode) { add(episode, true); });
  return document;
}

}  // namespace heatsink::stats
