#include "heatsink/stats/senders_document.h"

#include "heatsink/config/quota_values.h"
#include "heatsink/stats/documents.h"

namespace heatsink::stats {
namespace {

void name_sender(Json::Value& item, const report::Party& sender) {
  item["client"] = sender.client;
  item["user"] = sender.user;
  item["host"] = sender.host;
}

void name_prefix(Json::Value& item, const report::Party& prefix) {
  item["prefix"] = prefix.prefix;
  item["db"] = prefix.db;
}

Json::Value describe_load(const report::Load& load) {
  Json::Value item;
  item["qps"] = two_places(load.requests);
  item["redis_qps"] = two_places(load.sent);
  item["bytes_per_second"] = whole(load.bytes);
  item["busy_percent"] = two_places(load.busy_percent());
  return item;
}

Json::Value describe_party(const report::PartyRow& row, const Board& board) {
  Json::Value item = describe_load(row.load);
  row.party->is_prefix ? name_prefix(item, *row.party) : name_sender(item, *row.party);
  if (row.is_on_several_hosts) item["host"] = Json::Value();
  Json::Value& backends = item["backends"] = Json::arrayValue;
  for (const auto& [name, load] : row.shards) {
    Json::Value& backend = backends.append(describe_load(load));
    backend["backend"] = name;
    if (load.stored > 0 && board.memory_forecast(name) &&
        board.filler_of(name, row.party->is_prefix) == &row)
      backend["is_filling"] = true;
  }
  if (row.members > 0) {
    item["members"] = row.members;
    return item;
  }
  Json::Value& activities = item["activities"] = Json::arrayValue;
  for (const auto& [sender, prefix, command, load] : row.activities) {
    Json::Value& activity = activities.append(describe_load(load));
    activity["command"] = command;
    activity["stored_bytes_per_second"] = whole(load.stored);
    name_sender(activity, *sender);
    if (prefix) name_prefix(activity, *prefix);
  }
  return item;
}

Json::Value describe_quota(const Board& board, size_t position) {
  using Status = report::QuotaStatus;
  const Status& status = board.snapshot().quotas[position];
  Json::Value item;
  item["quota"] = config::show_quota(board.snapshot().config->quotas[position]);
  item["qps"] = whole(board.quota_rate(position, &Status::passed));
  item["refused_qps"] = whole(board.quota_rate(position, &Status::refused));
  item["waiting"] = status.waiting;
  item["passed"] = status.passed;
  item["waits"] = status.waits;
  item["refused"] = status.refused;
  Json::Value& last_held = item["last_held"];
  if (status.last_held) name_sender(last_held, *status.last_held);
  return item;
}

}  // namespace

Json::Value senders_document(const Board& board, size_t limit, bool of_fleet) {
  const report::Snapshot& now = board.snapshot();
  Json::Value document = dated_document(board);
  for (const char* name : {"senders", "prefixes"}) {
    document[name] = Json::arrayValue;
    document["totals"][name] = 0;
  }
  for (const report::PartyRow& row : of_fleet ? now.fleet->parties : *now.parties) {
    const char* name = row.party->is_prefix ? "prefixes" : "senders";
    document["totals"][name] = document["totals"][name].asInt() + 1;
    if (document[name].size() < limit) document[name].append(describe_party(row, board));
  }
  if (of_fleet) {
    document["connected"] = now.fleet->connected;
    return document;
  }
  Json::Value& quotas = document["quotas"] = Json::arrayValue;
  for (size_t i = 0; i < now.quotas.size(); ++i) quotas.append(describe_quota(board, i));
  return document;
}

}  // namespace heatsink::stats
