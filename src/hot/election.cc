#include "heatsink/hot/election.h"

#include <algorithm>

namespace heatsink::hot {

void Election::call() {
  if (stage_ != Stage::kIdle) return;
  stage_ = Stage::kSurvey;
  surveyed_ = winners_ = winners_bytes_ = 0;
}

void Election::restart() {
  stage_ = Stage::kIdle;
  runners_.clear();
  newcomers_.clear();
  call();
}

bool Election::step() {
  for (size_t spent = 0; spent < kStepCost && stage_ != Stage::kIdle;) {
    spent += stage_ == Stage::kSurvey ? survey_next()
             : stage_ == Stage::kRank ? rank_next()
                                      : admit_next();
  }
  return stage_ != Stage::kIdle;
}

size_t Election::survey_next() {
  if (surveyed_ >= counts_.candidates().size()) {
    stage_ = Stage::kRank;
    return 0;
  }
  Candidate& candidate = counts_.candidates()[surveyed_++];
  if (!candidate.hot) return 1;
  HotCommand& command = *candidate.hot;
  const uint64_t requests = std::max(candidate.total, candidate.last_second);
  if (command.admitted && on_cached_) on_cached_(command, requests);
  if (requests <= command.min_qps_here && !command.prewarmed && !is_kept_for_outage(command)) {
    demote_(candidate);
    return kHotCommandCost;
  }
  // A new command's first count may cover only a part of a second.
  const bool is_new = !std::exchange(command.was_surveyed, true);
  const double margin = command.pays ? 1 : 1.2;
  command.pays =
      (is_new && command.pays) || command.pays_at(static_cast<double>(requests) / margin);
  if (!command.pays) cache_.evict(command);
  if (command.may_be_cached()) {
    const uint64_t rank =
        (command.prewarmed ? uint64_t{1} << 63 : 0) | requests << 1 | (command.admitted ? 1 : 0);
    runners_.push_back({rank, candidate.id});
    std::push_heap(runners_.begin(), runners_.end());
  }
  return kHotCommandCost;
}

size_t Election::rank_next() {
  if (runners_.empty()) {
    stage_ = Stage::kAdmit;
    return 0;
  }
  std::pop_heap(runners_.begin(), runners_.end());
  HotCommand* command = counts_.find_hot(runners_.back().id);
  runners_.pop_back();
  if (command == nullptr) return 1;
  const size_t bytes = winners_bytes_ + HkcMap::expected_bytes(*command);
  if (cache_.fits(winners_ + 1, bytes)) {
    ++winners_;
    winners_bytes_ = bytes;
    if (!command->admitted) newcomers_.push_back(command->id);
  } else {
    cache_.evict(*command);
  }
  return kHotCommandCost;
}

size_t Election::admit_next() {
  if (newcomers_.empty()) {
    stage_ = Stage::kIdle;
    return 0;
  }
  if (HotCommand* command = counts_.find_hot(newcomers_.front())) cache_.admit_if_room(*command);
  newcomers_.pop_front();
  return kHotCommandCost;
}

// An outage lowers every rate, because clients wait or give up. That is just when a stale reply is
// needed.
bool Election::is_kept_for_outage(const HotCommand& command) const {
  return command.admitted && command.policy.stale > Duration::zero() && is_cut_off_ &&
         is_cut_off_(command);
}

}  // namespace heatsink::hot
