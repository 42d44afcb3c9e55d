#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

namespace heatsink::hot {

// What becomes of a hot command's requests.
enum class Outcome : uint8_t {
  kAsked,  // Every request counts here.
  kHit,
  kRenewed,  // A hit that also caused a backup_req.
  kError,
  kLost,  // An error that says that Redis didn't run it.
  kThrottled,
  // These requests bypassed the cache, each for the reason that its name gives.
  kInTransaction,
  kWatched,
  kTracked,
};

// Counts the outcomes of a command's latest requests: those of the last three reports that had any.
class Outcomes {
 public:
  void add(Outcome outcome, uint32_t count = 1) { fresh_[static_cast<size_t>(outcome)] += count; }

  // Call it for each report. Returns whether there were requests since the last.
  bool turn() {
    if (std::ranges::max(fresh_) == 0) return false;
    std::shift_right(recent_.begin(), recent_.end(), 1);
    recent_.front() = std::exchange(fresh_, {});
    return recent_.front()[static_cast<size_t>(Outcome::kAsked)] > 0;
  }
  // From 0 to 1. A reply may be counted a report later than its request.
  double share(Outcome outcome) const {
    return std::min(1.0, sum(outcome) / std::max(sum(Outcome::kAsked), 1.0));
  }

 private:
  using Counts = std::array<uint32_t, static_cast<size_t>(Outcome::kTracked) + 1>;

  double sum(Outcome outcome) const {
    double total = 0;
    for (const Counts& counts : recent_) total += counts[static_cast<size_t>(outcome)];
    return total;
  }

  Counts fresh_{};
  std::array<Counts, 3> recent_{};
};

}  // namespace heatsink::hot
