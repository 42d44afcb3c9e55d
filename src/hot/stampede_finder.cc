#include "heatsink/hot/stampede_finder.h"

#include <algorithm>

#include "heatsink/command/miss.h"

namespace heatsink::hot {
namespace {

constexpr uint32_t kFewestRebuilds = report::Stampede::kFewestRebuilds;
// Clients that poll an empty queue miss far more often than anyone writes to it.
constexpr uint32_t kMostMissesForARebuild = 4;
constexpr uint32_t kMostWeight = 256;
constexpr size_t kMostWriters = 1024;
constexpr size_t kMostKeysListed = 64;
constexpr Seconds kLongestRebuild = report::Stampede::kLongestRebuild;
// A miss that arrives this soon after the first write was probably read before that write.
constexpr Millis kStragglersTake{20};

}  // namespace

bool StampedeFinder::Wave::is_over(Time now) const {
  return rebuilds >= misses.count || now - last_write > Seconds(1) + (first_write - misses.first);
}

[[gnu::noinline]] void StampedeFinder::on_miss(uint64_t key_hash, const command::Spec& read,
                                               Time now) {
  Slot& slot = slots_[key_hash % kSlots];
  if (slot.key_hash != key_hash) {
    if (slot.weight > 0 && --slot.weight > 0) return;
    slot = {key_hash};
  }
  slot.weight = std::min(slot.weight + 1, kMostWeight);
  slot.read = &read;
  const bool is_straggler = slot.wave && now - slot.wave->first_write < kStragglersTake;
  Misses& misses = is_straggler ? slot.wave->misses : slot.misses;
  if (misses.count == 0 || now - misses.last > kLongestRebuild) misses = {0, now};
  ++misses.count;
  misses.last = now;
}

[[gnu::noinline]] void StampedeFinder::on_write_after_miss(Slot& slot, const Access& write,
                                                           std::string_view key, Time now) {
  const command::Spec& spec = write.call.spec();
  if (!command::stores_value(spec) && !spec.has(command::kRunsCode)) return;
  if (slot.misses.count >= kFewestRebuilds && now - slot.misses.last <= kLongestRebuild &&
      command::reads_value(*slot.read)) {
    slot.wave = std::make_unique<Wave>(
        Wave{std::make_shared<report::Label>(describe_(key, write.lane.db(), *slot.read)),
             std::exchange(slot.misses, {}), now});
  } else if (!slot.wave || slot.wave->is_over(now)) {
    slot = {};
    return;
  }
  Wave& wave = *slot.wave;
  wave.last_write = now;
  // One rebuild of a list or a hash may take many commands.
  if (!command::replaces_value(spec) &&
      (wave.writers.size() == kMostWriters || !wave.writers.insert(write.client_id).second))
    return;
  if (++wave.rebuilds >= kFewestRebuilds &&
      wave.rebuilds * kMostMissesForARebuild >= wave.misses.count)
    report(wave);
}

void StampedeFinder::report(Wave& wave) {
  std::vector<report::Stampede>& keys = found_.keys;
  auto row = std::ranges::find(keys, wave.label->key_id,
                               [](const report::Stampede& each) { return each.label->key_id; });
  if (row == keys.end()) {
    if (keys.size() == kMostKeysListed) keys.pop_back();
    row = keys.emplace(keys.end());
  }
  const uint32_t times = wave.reported == 0 ? 1 : 0;
  const uint32_t wasted = wave.rebuilds - 1 - std::exchange(wave.reported, wave.rebuilds - 1);
  found_.times += times;
  found_.wasted_rebuilds += wasted;
  // A stray miss long before the others would make the time since the first miss too long an
  // estimate.
  const Duration rebuild_time =
      std::min(wave.first_write - wave.misses.first, wave.last_write - wave.misses.last);
  *row = {
      wave.label,        row->times + times, row->wasted_rebuilds + wasted,     wave.first_write,
      wave.misses.count, wave.rebuilds,      std::max(rebuild_time, Duration())};
  std::rotate(keys.begin(), row, row + 1);
}

}  // namespace heatsink::hot
