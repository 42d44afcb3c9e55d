#include "heatsink/hot/cost/party_table.h"

#include <algorithm>
#include <cmath>

#include "heatsink/command/catalog.h"
#include "heatsink/hot/request_cost.h"
#include "heatsink/report/shown.h"

namespace heatsink::hot {
namespace {

using report::Load;

constexpr double kFadeSeconds = 0.7;  // In which sums fade by a factor of e.
// A party's first requests are spread over this long, or they would make a wild rate.
constexpr double kShortestSeconds = 0.4;
constexpr double kForgottenAt = 0.05;  // A party is forgotten below this many requests.

// In microseconds of Redis's time, roughly.
double weight_of(const Load& load) {
  return load.requests + load.busy_micros + load.bytes / kBytesPerMicro;
}

Load per_second(Load sum, double seconds) {
  sum.sent = std::max(sum.sent, 0.0);  // A correction may have come after what it corrects faded.
  sum.busy_micros = std::max(sum.busy_micros, 0.0);
  return sum * (1 / std::max(seconds, kShortestSeconds));
}

}  // namespace

PartyTable::Record* PartyTable::find(uint64_t id) {
  const auto set = std::span(ids_).subspan(id % kSets * kWays, kWays);
  const auto found = std::ranges::find(set, id);
  return id != 0 && found != set.end() ? &records_[&*found - ids_.data()] : nullptr;
}

PartyTable::Record& PartyTable::find_or_add(uint64_t id, Time now) {
  if (Record* known = find(id)) return *known;
  Record& record =
      *std::ranges::min_element(std::span(records_).subspan(id % kSets * kWays, kWays), {},
                                [](const Record& old) { return weight_of(old.sum); });
  dropped_ += std::exchange(ids_[&record - records_.data()], id) != 0 ? 1 : 0;
  return record = {.seconds = -to_seconds(now - last_tick_)};  // The next tick adds a whole slice.
}

// Only Redis could know this. A write is assumed to add its bytes if it appends, or if its key or
// its hash's field has not been seen written before.
bool PartyTable::adds_to_memory(const command::Call& call) {
  const command::Spec& spec = call.spec();
  if (spec.effect != command::Effect::kWrite) return false;
  if (call.request().args.size() < 3 && !spec.name.ends_with("cr")) return false;  // DEL, not INCR.
  for (const std::string_view verb : {"push", "add", "append", "insert", "eval", "fcall"}) {
    if (spec.name.find(verb) != std::string_view::npos) return true;
  }
  uint64_t id = hash_bytes(call.key(0), 0);
  if (spec.name.starts_with('h') && call.request().args.size() > 2)
    id = hash_bytes(call.request().args[2], id);
  const auto mark = static_cast<uint16_t>(id >> 48);
  return std::exchange(lately_written_[id % lately_written_.size()], mark) != mark;
}

PartyTable::Entry PartyTable::add(const Job& job, const Sender& sender, Load load, Time now) {
  const auto keyed = std::ranges::find_if(job.calls, &command::Call::key_count);
  const bool has_key = keyed != job.calls.end();
  const command::Spec& spec = has_key ? keyed->spec() : job.spec;
  Entry entry{.parties = {sender.id}, .shard = job.shard};
  if (has_key && job.is_transaction()) {
    entry.commands = job.calls.size();
    entry.commands_of_activity = std::ranges::count_if(
        job.calls, [&spec](const command::Call& call) { return &call.spec() == &spec; });
  }
  std::shared_ptr<const report::Party> prefix;
  if (has_key) {
    const std::string_view text = prefixes_.prefix_of(keyed->key(0));
    Record& record = find_or_add(entry.parties[1] = ~id_of_key(text, job.db), now);
    if (!record.party)
      record.party = std::make_shared<report::Party>(
          report::Party{.is_prefix = true, .prefix = report::shown(text, SIZE_MAX), .db = job.db});
    prefix = record.party;
    for (const command::Call& call : job.calls) {
      if (call.key_count() > 0 && adds_to_memory(call))
        load.stored += load.sent * static_cast<double>(call.request().bytes.size());
    }
  }
  Record& own = find_or_add(sender.id, now);
  if (!own.party) own.party = sender.party;
  own.is_on_several_hosts |= own.party != sender.party && own.party->host != sender.party->host;

  entry.activity = scramble(sender.id + spec.number) ^ entry.parties[1];
  for (const uint64_t id : entry.parties) {
    Record* record = find(id);
    if (record == nullptr) continue;
    record->variance += load.requests * (load.requests - 1) * entry.commands * entry.commands;
    if (std::ranges::count(record->activities, entry.activity, &Activity::id) > 0) continue;
    *std::ranges::min_element(record->activities, {}, [](const Activity& old) {
      return weight_of(old.sum);
    }) = {entry.activity, &spec, sender.party, prefix};
  }
  adjust(entry, load);
  return entry;
}

void PartyTable::adjust(const Entry& entry, const Load& of_job) {
  const auto counted_as = [&of_job](uint32_t commands) {
    Load load = of_job;
    load.requests *= commands;
    load.sent *= commands;
    return load;
  };
  const Load change = counted_as(entry.commands);
  for (const uint64_t id : entry.parties) {
    Record* record = find(id);
    if (record == nullptr) continue;
    record->sum += change;
    auto& shards = record->shards;
    const auto shard = std::ranges::find(shards, entry.shard, &std::pair<uint32_t, Load>::first);
    (shard != shards.end() ? *shard : shards.emplace_back(entry.shard, Load())).second += change;
    auto* activity = std::ranges::find(record->activities, entry.activity, &Activity::id);
    if (activity != record->activities.end())
      activity->sum += counted_as(entry.commands_of_activity);
  }
}

double PartyTable::busy_percent_of_sender(const Entry& entry) {
  const Record* record = find(entry.parties[0]);
  return record != nullptr ? per_second(record->sum, record->seconds).busy_percent() : 0;
}

void PartyTable::tick(Time now) {
  const double passed = std::min(to_seconds(now - std::exchange(last_tick_, now)), 10.0);
  const double fade = std::exp(-passed / kFadeSeconds);
  for (size_t i = 0; i < ids_.size(); ++i) {
    if (ids_[i] == 0) continue;
    Record& record = records_[i];
    record.seconds = (record.seconds + passed) * fade;
    record.sum = record.sum * fade;
    record.variance *= fade * fade;
    for (auto& [shard, sum] : record.shards) sum = sum * fade;
    for (Activity& activity : record.activities) activity.sum = activity.sum * fade;
    std::erase_if(record.shards, [](const auto& shard) {
      return std::max(shard.second.requests, shard.second.sent) < kForgottenAt;
    });
    if (record.sum.requests >= kForgottenAt) continue;
    ids_[i] = 0;
    record = {};
  }
}

report::PartyRows PartyTable::rows(const std::function<std::string(uint32_t shard)>& name_of,
                                   Time now) const {
  report::PartyRows rows;
  for (size_t i = 0; i < ids_.size(); ++i) {
    if (ids_[i] == 0) continue;
    const Record& record = records_[i];
    // Two or three samples say little: each may stand for hundreds of other parties' requests.
    if (record.sum.requests < 2 * std::sqrt(record.variance)) continue;
    const double seconds = record.seconds + to_seconds(now - last_tick_);
    report::PartyRow& row = rows.emplace_back(report::PartyRow{
        ids_[i], record.party, record.is_on_several_hosts, per_second(record.sum, seconds)});
    for (const auto& [shard, sum] : record.shards) {
      if (std::string name = name_of(shard); !name.empty())
        row.shards.push_back({std::move(name), per_second(sum, seconds)});
    }
    for (const Activity& activity : record.activities) {
      if (activity.sum.requests >= kForgottenAt)
        row.activities.push_back({activity.sender, activity.prefix,
                                  command::shown_name(*activity.spec),
                                  per_second(activity.sum, seconds)});
    }
  }
  report::keep_heaviest(rows, kMostRows);
  return rows;
}

}  // namespace heatsink::hot
