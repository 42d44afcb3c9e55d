#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace heatsink::hot {

// A count-min sketch of fixed size. An item's two counters share a cache line.
class Sketch {
 public:
  static constexpr uint32_t kMaxCount = UINT8_MAX;

  // Counts the item, and says whether it has come about `times` times since the last clear().
  // `times` may be at most kMaxCount.
  bool add_and_test(uint64_t hash, uint32_t times) {
    Line& line = lines_[(hash >> 32) % kLines];
    uint8_t& left = line.left[(hash >> 48) % kWidth];
    uint8_t& right = line.right[(hash >> 56) % kWidth];
    left += left < kMaxCount ? 1 : 0;
    right += right < kMaxCount ? 1 : 0;
    ++added_;
    if (left < times) [[likely]]
      return false;
    // Discount what other items add to a counter on average.
    const uint64_t noise = added_ / (kLines * kWidth);
    return std::min(left, right) >= std::min<uint64_t>(times + noise, kMaxCount);
  }

  void prefetch(uint64_t hash) const { __builtin_prefetch(&lines_[(hash >> 32) % kLines]); }

  void clear() {
    if (added_ > 0) std::ranges::fill(lines_, Line());
    added_ = 0;
  }

 private:
  static constexpr size_t kLines = 1024;
  static constexpr size_t kWidth = 32;

  struct alignas(64) Line {
    std::array<uint8_t, kWidth> left{};
    std::array<uint8_t, kWidth> right{};
  };

  std::vector<Line> lines_{kLines};
  uint64_t added_ = 0;
};

}  // namespace heatsink::hot
