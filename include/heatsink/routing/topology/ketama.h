#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "heatsink/config/placement.h"

namespace heatsink::routing {

// twemproxy's `distribution: ketama`. Each name has points on a circle, and a hash belongs to the
// shard of the next point.
class Ketama {
 public:
  Ketama() = default;
  explicit Ketama(std::span<const config::Placement::Share> shares);

  size_t shard_at(uint32_t hash) const;
  size_t point_count() const { return points_.size() - 1; }

 private:
  static constexpr int kBucketBits = 12;

  struct Point {
    uint32_t position;
    uint32_t shard;
  };

  std::vector<Point> points_;
  std::vector<uint32_t> first_point_;  // For each value of a position's top bits.
};

}  // namespace heatsink::routing
