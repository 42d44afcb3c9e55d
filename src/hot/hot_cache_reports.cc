// What HotCache tells others: the stats thread, HOTKEYS GET and the fleet.
#include <map>

#include "heatsink/hot/hot_cache.h"

namespace heatsink::hot {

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
  while (spent < kStepCost && hk_record_map_.is_closing() &&
         hk_record_map_.go_on_closing(now, curr_queue))
    spent += kHotCommandCost;
  if (spent < kStepCost) reported_ = 0;
  return spent >= kStepCost;
}

std::vector<HotKey> HotCache::hot_keys(Time now) {
  advance(now);
  std::map<std::pair<std::string_view, int>, double> rates;
  for (const Candidate& candidate : hks_map_.candidates()) {
    if (!candidate.hot || candidate.total <= candidate.hot->min_qps_here) continue;
    const CountedRate rate = rate_of(candidate, now);
    for (const std::string& key : candidate.hot->keys) {
      rates[{key, candidate.hot->db}] += rate.requests / to_seconds(rate.over);
    }
  }
  std::vector<HotKey> keys;
  keys.reserve(rates.size());
  for (const auto& [name, qps] : rates) keys.push_back({std::string(name.first), name.second, qps});
  std::ranges::stable_sort(keys, std::greater(), &HotKey::qps);
  return keys;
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
