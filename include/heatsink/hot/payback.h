#pragma once

#include "heatsink/base/time.h"
#include "heatsink/hot/policies.h"

// Whether caching pays, in Redis's time. A fill is the command itself and, for each key, CLIENT
// CACHING and PTTL. A cheap command takes Redis about a microsecond, and each further key of one
// about a tenth of that.

namespace heatsink::hot {

constexpr float kFillMicrosPerKey = 2;
constexpr float kMicrosPerFurtherKey = 0.1F;
// Redis makes a system call of its own to send an invalidation.
constexpr float kInvalidationMicros = 10;

// What a hit saves. `micros` is what the command was timed at, or 0.
inline float hit_micros(size_t key_count, float micros) {
  return std::max(micros, 1 + kMicrosPerFurtherKey * static_cast<float>(key_count - 1));
}

// What a hit is worth, in hits within a pipeline. A request outside one would also have cost Redis
// a share of two system calls.
inline int worth_of_hit(bool is_lone) { return is_lone ? 3 : 1; }

// How many hits make up for what one fill adds.
inline float fill_cost(const Policy& policy, size_t key_count, float micros) {
  return policy.coherent
             ? kFillMicrosPerKey * static_cast<float>(key_count) / hit_micros(key_count, micros)
             : 0;
}

// How many hits make up for a fill that a write ends.
inline float lost_fill_cost(const Policy& policy, size_t key_count, float micros) {
  const float added = kFillMicrosPerKey * static_cast<float>(key_count) + kInvalidationMicros;
  return policy.coherent ? added / hit_micros(key_count, micros) : 0;
}

// Like fill_cost(), for one key of an MGET that goes to Redis in any case.
inline float fill_cost_of_part(const Policy& policy) {
  return (1 + (policy.coherent ? kFillMicrosPerKey : 0)) / kMicrosPerFurtherKey;
}

// The rate above which hits save more than renewals cost. A reply is renewed twice in its lifetime.
inline double break_even_qps(const Policy& policy, float fill_cost) {
  return fill_cost * 2 / to_seconds(policy.expire);
}

}  // namespace heatsink::hot
