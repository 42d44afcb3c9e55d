#pragma once

#include <deque>
#include <vector>

#include "heatsink/report/hot_row.h"

namespace heatsink::stats {

// One spell of being hot.
struct Episode {
  uint64_t command_id = 0;
  Time hot_since;
  std::shared_ptr<const report::Label> label;
  int64_t start_ms = 0;
  int64_t end_ms = 0;  // The latest moment so far, if the episode isn't over.
  double peak_qps = 0;
  double peak_busy_percent = 0;
  report::Reason reason = report::Reason::kRate;
  report::Senders senders_at_peak;
  uint64_t samples_at_peak = 0;
  std::vector<std::string> commands_at_peak;  // For a key: the commands that named it at its peak.
};

// The episodes that are over, in the order that they ended. When it is full, the slightest of the
// older half goes, so that a night of small ones doesn't push out the one that mattered. Rate and
// time are weighed as the default thresholds weigh them.
class Episodes {
 public:
  static constexpr size_t kCapacity = 1000;

  void add(Episode episode) {
    all_.push_back(std::move(episode));
    if (all_.size() <= kCapacity) return;
    all_.erase(std::ranges::min_element(
        all_.begin(), all_.begin() + kCapacity / 2, {}, [](const Episode& old) {
          return std::max(old.peak_qps / 1000, old.peak_busy_percent / 5);
        }));
    ++dropped_;
  }

  // Takes back this spell's episode, if there is one: a command can leave /hotkeys between two
  // bursts without having cooled.
  Episode resume(uint64_t id, Time hot_since) {
    const auto past = std::ranges::find_if(all_, [&](const Episode& episode) {
      return episode.command_id == id && episode.hot_since == hot_since;
    });
    if (past == all_.end()) return {.command_id = id, .hot_since = hot_since};
    Episode episode = std::move(*past);
    all_.erase(past);
    return episode;
  }

  const std::deque<Episode>& all() const { return all_; }
  uint64_t dropped() const { return dropped_; }

 private:
  std::deque<Episode> all_;
  uint64_t dropped_ = 0;
};

}  // namespace heatsink::stats
