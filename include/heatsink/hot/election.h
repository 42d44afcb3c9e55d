#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "heatsink/hot/hkc_map.h"
#include "heatsink/hot/hks_map.h"

namespace heatsink::hot {

// Demotes the commands that have cooled, and gives the cache's room to the hottest of the rest. It
// works in short steps, between which requests are served, so it holds ids and no pointers.
class Election {
 public:
  Election(HksMap& counts, HkcMap& cache, std::function<void(Candidate&)> demote)
      : counts_(counts), cache_(cache), demote_(std::move(demote)) {}

  // `OnCached` is told of each cached command that an election finds, and of its requests a second.
  using OnCached = std::function<void(const HotCommand&, uint64_t requests)>;
  void set_on_cached(OnCached on_cached) { on_cached_ = std::move(on_cached); }
  // `IsCutOff` says whether a backend that the command needs is down, or has fallen silent.
  using IsCutOff = std::function<bool(const HotCommand&)>;
  void set_is_cut_off(IsCutOff is_cut_off) { is_cut_off_ = std::move(is_cut_off); }

  // Starts an election, unless one is under way.
  void call();
  // Drops the election under way, whose results may no longer hold, and starts another.
  void restart();
  // Whether winners are waiting to enter the cache. Any free room is then kept for them.
  bool has_winners_waiting() const { return !newcomers_.empty(); }
  // Returns whether more is to be done.
  bool step();

 private:
  enum class Stage : uint8_t { kIdle, kSurvey, kRank, kAdmit };
  struct Runner {
    uint64_t rank;
    uint64_t id;

    bool operator<(const Runner& other) const { return rank < other.rank; }
  };

  // Each of these does a little of the work, and returns what that cost.
  size_t survey_next();
  size_t rank_next();
  size_t admit_next();
  bool is_kept_for_outage(const HotCommand& command) const;

  HksMap& counts_;
  HkcMap& cache_;
  std::function<void(Candidate&)> demote_;
  OnCached on_cached_;
  IsCutOff is_cut_off_;
  Stage stage_ = Stage::kIdle;
  size_t surveyed_ = 0;
  std::vector<Runner> runners_;     // A heap.
  std::deque<uint64_t> newcomers_;  // Hottest first. They wait until the losers have left.
  size_t winners_ = 0;
  size_t winners_bytes_ = 0;
};

}  // namespace heatsink::hot
