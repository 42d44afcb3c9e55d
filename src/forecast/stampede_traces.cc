#include "heatsink/forecast/stampede_traces.h"

#include <algorithm>

#include "heatsink/base/hash.h"
#include "heatsink/command/miss.h"
#include "heatsink/report/shown.h"

namespace heatsink::forecast {
namespace {

// A client that writes a key sooner than this after reading it is updating the value, and not
// rebuilding it.
constexpr Millis kShortestRebuild{5};
constexpr size_t kMostKeysWithStampedes = 256;

}  // namespace

void StampedeTraces::note(const command::Call& call, Connection& from, Time now) {
  const uint64_t key_id = id_of_key(call.key(0), from.lane.db());
  auto* read = std::ranges::find(from.reads, key_id, &Connection::Read::key_id);
  if (call.spec().only_reads()) {
    if (read == from.reads.end())
      *(read = std::ranges::min_element(from.reads, {}, &Connection::Read::at)) = {key_id};
    read->at = now;
    ++read->count;
    return;
  }
  if (!command::stores_value(call.spec())) return;
  const bool replaces = command::replaces_value(call.spec());
  const bool has_read = read != from.reads.end() && read->count > 0;
  // One rebuild of a list or a hash may take many commands.
  if (has_read) read->count = replaces ? read->count - 1 : 0;
  if (has_read && now - read->at >= kShortestRebuild &&
      now - read->at <= report::Stampede::kLongestRebuild)
    return note_rebuild(call.key(0), from.lane.db(), *read, now);
  // In a stampede, all the key's writers have read it.
  if (Wave& wave = waves_[key_id % waves_.size()];
      wave.key_id == key_id && (replaces || read == from.reads.end()))
    wave = {key_id, now, now, now};
}

void StampedeTraces::note_rebuild(std::string_view key, int db, const Connection::Read& read,
                                  Time now) {
  constexpr uint32_t kFewest = report::Stampede::kFewestRebuilds;
  Wave& wave = waves_[read.key_id % waves_.size()];
  if (wave.key_id != read.key_id) wave = {read.key_id};
  if (read.at > wave.first_write) wave = {read.key_id, wave.last_write, now};
  wave.last_write = now;
  if (read.at < wave.earlier_write) return;  // The key was written after that read.
  if (++wave.rebuilds < kFewest) return;
  if (found_.size() == kMostKeysWithStampedes && !found_.contains(read.key_id)) {
    found_.erase(std::ranges::min_element(
        found_, {}, [](const auto& each) { return each.second.wasted_rebuilds; }));
  }
  report::Stampede& row = found_[read.key_id];
  if (!row.label) row.label = std::make_shared<report::Label>(report::label_of_key(key, db, ""));
  row.times += wave.rebuilds == kFewest ? 1 : 0;
  row.wasted_rebuilds += wave.rebuilds == kFewest ? kFewest - 1 : 1;
  row.rebuild_time = now - read.at;
}

std::vector<report::Stampede> StampedeTraces::found() const {
  std::vector<report::Stampede> all;
  all.reserve(found_.size());
  for (const auto& [id, row] : found_) all.push_back(row);
  std::ranges::stable_sort(all, std::greater(), &report::Stampede::wasted_rebuilds);
  return all;
}

}  // namespace heatsink::forecast
