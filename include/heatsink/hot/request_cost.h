#pragma once

#include <cstdint>

namespace heatsink::hot {

// A request above either of these is costly.
constexpr float kCostlyMicros = 50;
constexpr float kCostlyBytes = 64 << 10;
// About what Redis moves through a socket in a microsecond: a megabyte takes half a millisecond.
constexpr uint32_t kBytesPerMicro = 2000;

struct RequestCost {
  bool is_costly() const { return micros >= kCostlyMicros || bytes >= kCostlyBytes; }

  float micros = 0;  // Redis's time.
  float bytes = 0;   // The request's size plus its reply's.
};

}  // namespace heatsink::hot
