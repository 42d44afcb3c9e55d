#include "heatsink/routing/topology/move_forecast.h"

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <vector>

#include "heatsink/base/hash.h"
#include "heatsink/config/placement_change.h"
#include "heatsink/routing/topology/ring.h"

namespace heatsink::routing {
namespace {

// Enough for the share to be right to a few tenths of a percent.
constexpr uint64_t kSampleKeys = 200'000;

// It places sample keys, because the lengths of the ring's arcs would mislead: some hashes, such as
// crc32, reach only a small part of the ring.
std::string share_moved(const Ring& before, const Ring& after,
                        const config::PlacementChange& change) {
  uint64_t moved = 0;
  for (uint64_t i = 0; i < kSampleKeys; ++i) {
    const std::string key = std::to_string(scramble(scramble(i)));
    moved += change.predecessors[after.by_hash(key)] != before.by_hash(key) ? 1 : 0;
  }
  if (moved == kSampleKeys) return "100%";
  if (moved < kSampleKeys / 1000) return "under 0.1%";
  std::ostringstream text;
  text << "about " << std::fixed << std::setprecision(1)
       << 100 * static_cast<double>(moved) / kSampleKeys << '%';
  return text.str();
}

std::optional<std::string> forecast_for_cluster(const config::Config& before,
                                                const config::Config& after) {
  if (before.mode != after.mode)
    return "up to 100% of keys would move, since only one of the two is for a cluster";
  const auto is_kept = [&](const config::Backend& seed) {
    return std::ranges::any_of(before.backends,
                               [&](const auto& old) { return old.shares_server_with(seed); });
  };
  if (std::ranges::any_of(after.backends, is_kept)) return std::nullopt;
  return "up to 100% of keys would move, since no seed is kept and this may be another cluster";
}

}  // namespace

std::optional<std::string> forecast_moves(const config::Config& before,
                                          const config::Config& after) {
  if (before.mode == config::Mode::kCluster || after.mode == config::Mode::kCluster)
    return forecast_for_cluster(before, after);
  const Ring old_ring(before);
  const Ring new_ring(after);
  const config::PlacementChange change(old_ring.placement(), new_ring.placement());
  if (!change.moves_keys()) return std::nullopt;
  if (change.changes_db) {
    return "100% of keys would move, from database " + std::to_string(before.redis_db) + " to " +
           std::to_string(after.redis_db);
  }
  // How many keys have a tag, or match a rule, depends on data that only the servers have.
  std::vector<std::string> parts;
  if (change.changes_hashing)
    parts.push_back(share_moved(old_ring, new_ring, change) + " of keys would move");
  if (change.changes_tag)
    parts.emplace_back("keys with a hash tag would move, as hash_tag differs");
  if (change.changes_pins)
    parts.emplace_back("keys that rules keep on one backend would move, as those rules differ");
  std::string text = parts.front();
  for (size_t i = 1; i < parts.size(); ++i) text += ", and " + parts[i];
  return text;
}

}  // namespace heatsink::routing
