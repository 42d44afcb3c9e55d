#include "heatsink/routing/topology/ketama.h"

#include <libhashkit-1.0/hashkit.h>

#include <algorithm>
#include <array>
#include <string>

namespace heatsink::routing {
namespace {

std::array<uint32_t, 4> positions_of(const std::string& text) {
  std::array<uint8_t, 16> digest{};
  libhashkit_md5_signature(reinterpret_cast<const uint8_t*>(text.data()), text.size(),
                           digest.data());
  std::array<uint32_t, 4> positions{};
  for (size_t i = 0; i < digest.size(); ++i) positions[i / 4] |= uint32_t{digest[i]} << (i % 4 * 8);
  return positions;
}

}  // namespace

Ketama::Ketama(std::span<const config::Placement::Share> shares) {
  for (const auto& [name, shard, digests] : shares) {
    for (uint32_t i = 0; i < digests; ++i) {
      for (const uint32_t position : positions_of(name + '-' + std::to_string(i)))
        points_.push_back({position, static_cast<uint32_t>(shard)});
    }
  }
  // Of two points at one position, the one whose name sorts first wins.
  std::ranges::stable_sort(points_, {}, &Point::position);
  points_.push_back(
      {UINT32_MAX, points_.empty() ? 0 : points_.front().shard});  // It closes the circle.
  for (uint32_t bucket = 0; bucket < 1U << kBucketBits; ++bucket) {
    const auto first =
        std::ranges::lower_bound(points_, bucket << (32 - kBucketBits), {}, &Point::position);
    first_point_.push_back(first - points_.begin());
  }
}

size_t Ketama::shard_at(uint32_t hash) const {
  size_t at = first_point_[hash >> (32 - kBucketBits)];
  while (points_[at].position < hash) ++at;
  return points_[at].shard;
}

}  // namespace heatsink::routing
