// What HotCache tells others: the stats thread, HOTKEYS GET and the fleet.
#include "heatsink/hot/hot_cache.h"

namespace heatsink::hot {
namespace {

constexpr size_t kMostHotKeys = 2048;

struct KeyRate {
  uint64_t id;  // Of the key and its database.
  double qps;
  const std::string* key;
  int db;
};

// Leaves one entry for each key, with the sum of its rates.
void sum_by_key(std::vector<KeyRate>& rates) {
  std::ranges::sort(rates, {}, &KeyRate::id);
  size_t kept = 0;
  for (const KeyRate& rate : rates) {
    if (kept > 0 && rates[kept - 1].id == rate.id) {
      rates[kept - 1].qps += rate.qps;
    } else {
      rates[kept++] = rate;
    }
  }
  rates.resize(kept);
}

}  // namespace

CountedRate HotCache::rate_of(const Candidate& candidate, Time now) const {
  const Duration into_slice = now - (slice_end_ - kSliceLength);
  const Duration over =
      into_slice + kSliceLength * static_cast<int64_t>(hks_map_.age_in_slices(candidate));
  return {candidate.total, std::max<Duration>(over, kSliceLength)};
}

bool HotCache::report_some(Time now, report::RowQueue& curr_queue) {
  advance(now);
  if (reported_ == 0 && !hk_record_map_.is_closing() && window_is_over(now))
    hk_record_map_.begin_closing();
  for (const uint64_t id : cooled_) {
    const Candidate* candidate = hks_map_.find(id);
    if (candidate == nullptr || !candidate->hot) curr_queue.push({.id = id, .has_cooled = true});
  }
  cooled_.clear();
  const std::span<const Candidate> all = hks_map_.candidates();
  size_t spent = 0;
  for (; reported_ < all.size() && spent < kStepCost; ++reported_) {
    const Candidate& candidate = all[reported_];
    spent += candidate.hot ? kHotCommandCost : 1;
    if (!candidate.hot) continue;
    if (hk_record_map_.is_closing()) {
      hk_record_map_.stamp(*candidate.hot, rate_of(candidate, now), now, curr_queue);
    } else {
      hk_record_map_.report_news(*candidate.hot, rate_of(candidate, now), curr_queue);
    }
  }
  while (spent < kStepCost && hk_record_map_.is_closing() && hk_record_map_.go_on_closing(now))
    spent += kHotCommandCost;
  if (spent < kStepCost) reported_ = 0;
  return spent >= kStepCost;
}

const std::vector<HotKey>& HotCache::hot_keys(Time now) {
  if (now < hot_keys_reused_until_) return hot_keys_;
  advance(now);
  std::vector<KeyRate> rates;
  for (const Candidate& candidate : hks_map_.candidates()) {
    if (!candidate.hot || candidate.total <= candidate.hot->min_qps_here) continue;
    const HotCommand& command = *candidate.hot;
    const CountedRate rate = rate_of(candidate, now);
    for (size_t i = 0; i < command.keys.size(); ++i) {
      rates.push_back({command.key_hashes[i] + command.db, rate.requests / to_seconds(rate.over),
                       &command.keys[i], command.db});
    }
  }
  if (hks_map_.candidates().size() + rates.size() > kMostHotKeys)
    hot_keys_reused_until_ = now + Seconds(1);
  sum_by_key(rates);
  const auto cut = rates.begin() + static_cast<ptrdiff_t>(std::min(rates.size(), kMostHotKeys));
  std::ranges::partial_sort(rates, cut, [](const KeyRate& a, const KeyRate& b) {
    return std::tie(b.qps, *a.key, a.db) < std::tie(a.qps, *b.key, b.db);
  });
  hot_keys_.clear();
  for (const KeyRate& rate : std::span(rates.begin(), cut))
    hot_keys_.push_back({*rate.key, rate.db, rate.qps});
  return hot_keys_;
}

std::vector<WarmCommand> HotCache::warm_commands(size_t divisor) {
  std::vector<WarmCommand> warm;
  for (const Candidate& candidate : hks_map_.candidates()) {
    if (candidate.fleet_id == 0 || candidate.total == 0) continue;
    const bool is_hot = candidate.hot && candidate.total > candidate.hot->min_qps_here;
    if (!is_hot && candidate.total * divisor < policies_.lowest_min_qps()) continue;
    warm.push_back({candidate.fleet_id, candidate.total,
                    is_hot && candidate.total > candidate.hot->policy.min_qps,
                    is_hot ? candidate.hot->label.get() : nullptr});
  }
  return warm;
}

report::CacheCounters HotCache::counters() const {
  report::CacheCounters counters = counters_;
  counters.candidates_dropped = hks_map_.dropped();
  counters.records_dropped = hk_record_map_.dropped();
  counters.limits_dropped = limiter_.dropped();
  return counters;
}

}  // namespace heatsink::hot
