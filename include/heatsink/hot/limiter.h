#pragma once

#include <array>
#include <vector>

#include "heatsink/hot/access.h"
#include "heatsink/hot/policies.h"

namespace heatsink::hot {

// Holds each key to its rule's limit_qps. A key's second starts with its first request.
class Limiter {
 public:
  Limiter(const Policies& policies, uint64_t seed) : policies_(policies), seed_(seed) {}

  // Whether the request may go to Redis. If so, it is counted against each of its keys.
  bool allow(const Access& access, Time now) {
    return !policies_.has_limits() || count(access, now);
  }

  // How many keys were forgotten within their second, to make room for others.
  uint64_t dropped() const { return dropped_; }

 private:
  struct Counter {
    uint64_t key = 0;
    Time until;
    int64_t requests = 0;
  };

  bool count(const Access& access, Time now);
  Counter& counter_for(uint64_t key, Time now);

  const Policies& policies_;
  uint64_t seed_;
  std::vector<std::array<Counter, 4>> buckets_;
  uint64_t dropped_ = 0;
};

}  // namespace heatsink::hot
