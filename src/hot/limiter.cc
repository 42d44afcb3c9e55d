#include "heatsink/hot/limiter.h"

#include <algorithm>

#include "heatsink/base/hash.h"

namespace heatsink::hot {
namespace {

constexpr size_t kLimiterBuckets = 8192;

}  // namespace

Limiter::Counter& Limiter::counter_for(uint64_t key, Time now) {
  if (buckets_.empty()) buckets_.resize(kLimiterBuckets);
  auto& bucket = buckets_[key % kLimiterBuckets];
  auto* counter = std::ranges::find(bucket, key, &Counter::key);
  if (counter == bucket.end()) {
    // The quietest counter is replaced, so that a flood of other keys can't push out a busy one.
    counter = std::ranges::min_element(
        bucket, {}, [now](const Counter& each) { return each.until > now ? each.requests : 0; });
    dropped_ += counter->until > now ? 1 : 0;
  }
  if (counter->key != key || counter->until <= now) *counter = {key, now + Seconds(1), 0};
  return *counter;
}

[[gnu::noinline]] bool Limiter::count(const Access& access, Time now) {
  if (access.is_repeat) return true;
  PoolVector<Counter*> counted;
  for (size_t i = 0; i < access.call.key_count(); ++i) {
    const std::string_view key = access.call.key(i);
    const config::Rule* rule = policies_.limiting(key, access.lane.db(), access.call.spec());
    if (rule == nullptr) continue;
    const int64_t limit = *rule->limit_qps;
    // A rule that lists commands has a count of its own.
    const uint64_t of_rule = rule->commands.empty() ? 0 : hash_bytes(rule->commands.front(), 0);
    Counter& counter = counter_for(hash_bytes(key, seed_ + access.lane.db()) ^ of_rule, now);
    if (std::ranges::find(counted, &counter) != counted.end()) continue;
    if (counter.requests >= limit) {
      for (Counter* earlier : counted) --earlier->requests;
      return false;
    }
    ++counter.requests;
    counted.push_back(&counter);
  }
  return true;
}

}  // namespace heatsink::hot
