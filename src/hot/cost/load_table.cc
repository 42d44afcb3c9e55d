#include "heatsink/hot/cost/load_table.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "heatsink/base/hash.h"
#include "heatsink/command/call.h"
#include "heatsink/command/catalog.h"
#include "heatsink/report/shown.h"

namespace heatsink::hot {
namespace {

using report::Load;
using report::Reason;

// Sums fade by a factor of e in this time.
constexpr double kMemorySeconds = 0.5;
// At the end of a slice, a steady load's sum is then this many seconds' worth.
constexpr double kSteadySeconds = 0.55;
// What is hot stays so down to this share of its threshold, so that it doesn't flicker.
constexpr double kCoolsAt = 0.75;
constexpr size_t kMostKeysOfAJob = 128;
// Senders' counts are whole numbers, and would fade too fast if they were small.
constexpr uint64_t kCountScale = 256;

// By each measure, in the order of Reason.
std::array<double, 3> heats_of(const Load& load, const Thresholds& thresholds) {
  return {load.requests / thresholds.qps, load.asked_micros / thresholds.micros_per_second,
          load.bytes / thresholds.bytes_per_second};
}

}  // namespace

void LoadTable::configure(const config::Config& config) {
  heat_for_record_ = config.fleet_redis.empty() ? 0.2F : 1.0F / 128;
  if (std::exchange(policies_in_force_, policies_) != policies_) records_.clear();
}

template <typename MakeRecord>
LoadTable::Record* LoadTable::find_or_count(uint64_t id, const Load& load, Time now,
                                            MakeRecord make_record) {
  if (const auto known = records_.find(id); known != records_.end()) return &known->second;

  Counter& counter = counters_[id % counters_.size()];
  if (now - counter.since > Seconds(1) || (counter.id != id && --counter.samples == 0))
    counter = {id, now};
  if (counter.id != id) return nullptr;
  counter.heat +=
      static_cast<float>(std::ranges::max(heats_of(load, policies_.lowest_thresholds())));
  if (++counter.samples < 3 || counter.heat < heat_for_record_) return nullptr;
  counter = {};
  if (records_.size() >= kCapacity) {
    ++dropped_;
    return nullptr;
  }
  Record& record = records_[id] = make_record();
  record.seconds = -to_seconds(now - last_tick_);  // The next tick adds the whole slice.
  record.last_added = now;
  return load.requests > 1 ? nullptr : &record;  // A sample stands for the requests before it.
}

LoadTable::Record* LoadTable::record_of_key(const Job& job, std::string_view key, const Load& load,
                                            Time now) {
  return find_or_count(id_of_key(key, job.db), load, now, [&] {
    sampler_.follow(job.key_hash);
    return Record{
        std::make_shared<report::Label>(report::label_of_key(key, job.db, name_shard_(job, key))),
        policies_.of(key, job.db, {}).thresholds, id_of_key(key, job.db)};
  });
}

LoadTable::RecordIds LoadTable::add(const Job& job, uint64_t kind, const Load& load, bool is_costly,
                                    const Sender& sender, Time now) {
  bool names_hot_key = false;
  RecordIds counted;
  size_t keys_seen = 0;
  for (const command::Call& call : job.calls) {
    // A command that could be split costs each key its share. For any other, each key is charged
    // the whole cost.
    Load each = load;
    if (call.spec().splits() && call.key_count() > 1) {
      each = load * (1.0 / static_cast<double>(call.key_count()));
      std::tie(each.requests, each.sent) = std::pair(load.requests, load.sent);
    }
    for (size_t i = 0; i < call.key_count() && ++keys_seen <= kMostKeysOfAJob; ++i) {
      Record* record = record_of_key(job, call.key(i), each, now);
      if (record == nullptr || std::ranges::count(counted, record->fleet_id) > 0) continue;
      counted.push_back(record->fleet_id);  // A key's is also its id here.
      locate(*record, job, call.key(i), now);
      record->first_key_hash = job.key_hash;
      Part& part = add_to(*record, job.spec, each, sender, now);
      if (std::exchange(part.naming, &call.spec()) != &call.spec())
        part.rule = policies_.number_of_rule(call.key(i), job.db, call.spec().name);

      names_hot_key |= record->hot_since.has_value();
    }
  }

  if (names_hot_key || (keys_seen > 0 && !is_costly && !job.runs_script())) return counted;
  const uint64_t id = scramble(kind + job.shard);
  Record* record = find_or_count(id, load, now, [&] {
    return Record{std::make_shared<report::Label>(
                      report::Label{job.kind_text(), "", 0, name_shard_(job, std::nullopt)}),
                  policies_.of("", job.db, job.spec.name).thresholds,
                  hash_bytes(name_shard_(job, std::nullopt), kind)};
  });
  if (record == nullptr) return counted;
  locate(*record, job, std::nullopt, now);
  add_to(*record, job.spec, load, sender, now);
  counted.push_back(id);
  return counted;
}

// A key may move to another shard while it is hot, and a failover may rename a shard.
void LoadTable::locate(Record& record, const Job& job, std::optional<std::string_view> key,
                       Time now) const {
  if (now - record.located < Millis(500)) return;
  record.located = now;
  std::string shard = name_shard_(job, key);
  if (shard == record.label->backend) return;
  auto moved =
      std::make_shared<report::Label>(*record.label);  // Other threads may hold the old one.
  moved->backend = std::move(shard);
  record.label = std::move(moved);
}

void LoadTable::add_fates(const RecordIds& ids, const report::Fates& fates) {
  for (const uint64_t id : ids) {
    if (const auto known = records_.find(id); known != records_.end()) known->second.fates += fates;
  }
}

LoadTable::Part& LoadTable::add_to(Record& record, const command::Spec& spec, const Load& load,
                                   const Sender& sender, Time now) {
  record.last_added = now;
  record.sum += load;
  record.variance += load.requests * (load.requests - 1);
  record.senders.add(sender, static_cast<uint64_t>(load.requests) * kCountScale, load.busy_micros);
  Part* part = std::ranges::find(record.parts, &spec, &Part::spec);
  if (part == record.parts.end()) {
    part = std::ranges::min_element(
        record.parts, {}, [](const Part& old) { return old.sum.requests + old.sum.asked_micros; });
    *part = {&spec};
  }
  part->sum += load;
  return *part;
}

std::optional<Reason> LoadTable::why_is_hot(std::string_view key, int db) const {
  const auto known = records_.empty() ? records_.end() : records_.find(id_of_key(key, db));
  return known != records_.end() && known->second.hot_since ? std::optional(known->second.reason)
                                                            : std::nullopt;
}

// A burst must bring half a second's worth of load before it counts, and sampling error is taken
// off first.
void LoadTable::judge(Record& record, Time now) {
  const double doubt =
      record.hot_since ? 0 : 1.5 * std::sqrt(record.variance) / std::max(record.sum.requests, 1.0);
  Load rate = record.sum * (std::max(0.0, 1 - doubt) / kSteadySeconds);
  rate += record.elsewhere;
  const std::array<double, 3> heats = heats_of(rate, record.thresholds);
  const auto* hottest = std::ranges::max_element(heats);
  record.heat = *hottest;
  record.reason = static_cast<Reason>(hottest - heats.begin());
  if (record.heat > 1 && !record.hot_since) record.hot_since = now;
  if (record.heat < kCoolsAt) record.hot_since.reset();
}

// Until the key turned hot, its requests were also counted under their kinds. Forget those, or they
// would turn hot too.
void LoadTable::forget_kinds_behind(const Record& key) {
  for (auto& [id, kind] : records_) {
    const bool is_new_kind =
        !kind.label->command.empty() && kind.hot_since.value_or(*key.hot_since) == key.hot_since;
    if (!is_new_kind || std::ranges::count(key.parts, kind.parts.front().spec, &Part::spec) == 0)
      continue;
    kind.last_added = {};  // So that it is erased.
  }
}

void LoadTable::follow_busiest_keys() {
  PoolVector<std::pair<double, uint64_t>> keys;
  for (const auto& [id, record] : records_) {
    if (record.first_key_hash != 0) keys.emplace_back(record.heat, record.first_key_hash);
  }
  const size_t count = std::min(keys.size(), Sampler::kMostFollowed);
  std::ranges::nth_element(keys, keys.begin() + static_cast<ptrdiff_t>(count), std::greater());
  for (const auto& [heat, key_hash] : std::span(keys).first(count)) sampler_.follow(key_hash);
}

void LoadTable::tick(Time now) {
  const double passed = std::min(to_seconds(now - std::exchange(last_tick_, now)), 10.0);

  const double fade = std::exp(-passed / kMemorySeconds);
  for (auto& [id, record] : records_) judge(record, now);
  for (auto& [id, record] : records_) {
    if (record.hot_since == now && record.label->command.empty()) forget_kinds_behind(record);
    record.seconds = (record.seconds + passed) * fade;
    record.sum = record.sum * fade;
    record.fates = record.fates * fade;
    record.variance *= fade * fade;
    for (Part& part : record.parts) part.sum = part.sum * fade;
    record.senders.fade(fade);
  }
  const double least_heat = records_.size() >= kCapacity ? kCoolsAt : 0;
  std::erase_if(records_, [&](const auto& entry) {
    const Record& record = entry.second;
    return now - record.last_added > Millis(1500) ||
           record.heat < std::max(least_heat, record.seconds > 0.3 ? heat_for_record_ / 2.0 : 0);
  });
  follow_busiest_keys();
}

std::vector<report::LoadRow> LoadTable::rows(bool with_warm) const {
  std::vector<std::pair<double, uint64_t>> ranked;
  for (const auto& [id, record] : records_) {
    if (record.seconds > 0 && (record.hot_since || with_warm)) ranked.emplace_back(record.heat, id);
  }
  std::ranges::sort(ranked, std::greater());
  ranked.resize(std::min(ranked.size(), kMostRows));

  std::vector<report::LoadRow> rows;
  for (const auto& [heat, id] : ranked) {
    const Record& record = records_.at(id);
    const double per_second =
        1 /
        std::max(record.seconds + std::max(0.0, to_seconds(record.last_added - last_tick_)), 0.1);
    // What was sent to a shard that is down takes none of its time.
    const auto less_lost = [&record](Load load) {
      const double ran = std::max(0.0, 1 - record.fates.lost / std::max(record.sum.requests, 1e-9));
      load.sent *= ran;
      load.busy_micros *= ran;
      return load;
    };
    report::LoadRow& row =
        rows.emplace_back(report::LoadRow{.id = record.fleet_id,
                                          .label = record.label,
                                          .reason = record.reason,
                                          .load = less_lost(record.sum) * per_second,
                                          .senders = record.senders.top(),
                                          .samples = record.senders.total(),
                                          .hot_since = record.hot_since,
                                          .fates = record.fates * per_second});
    for (const Part& part : record.parts) {
      if (part.spec == nullptr || part.sum.requests * per_second < 0.5) continue;
      const bool is_queued = part.naming != nullptr && part.naming != part.spec;
      row.commands.push_back({command::shown_name(*part.spec), less_lost(part.sum) * per_second,
                              part.spec->only_reads(),
                              is_queued ? command::shown_name(*part.naming) : "", part.rule});
    }
    std::ranges::sort(row.commands, std::greater(),
                      [](const auto& part) { return part.load.requests; });
  }
  return rows;
}

size_t LoadTable::rows_left_out() const {
  const size_t hot = std::ranges::count_if(
      records_, [](const auto& entry) { return entry.second.hot_since.has_value(); });
  return hot - std::min(hot, kMostRows);
}

void LoadTable::set_load_elsewhere(const std::function<Load(uint64_t id)>& load_of) {
  for (auto& [id, record] : records_) record.elsewhere = load_of(record.fleet_id);
}

}  // namespace heatsink::hot
