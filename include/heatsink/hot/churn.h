#pragma once

#include <algorithm>
#include <cmath>

#include "heatsink/base/time.h"

namespace heatsink::hot {

// Notices that writes keep ending a command's reply before it has paid for its fill. Each hit earns
// a credit, and each fill that is lost to a write spends its cost. With no credit left, caching
// pauses for 250 ms and is then tried again.
class Churn {
 public:
  void on_hit(int worth) {
    credit_ = std::min(credit_ + worth, kMostCredit);
    churning_ = churning_ && credit_ < kHealthyCredit;
  }
  void on_fill_lost(float cost_in_hits, Time now) {
    credit_ -= static_cast<int>(std::lround(cost_in_hits));
    if (credit_ >= 0) return;
    credit_ = kTrialCredit;
    churning_ = true;
    retry_at_ = now + kPause;
  }

  bool paused(Time now) const { return now < retry_at_; }
  // Stays true while caching is being tried again, until one of those trials succeeds.
  bool churning() const { return churning_; }

 private:
  static constexpr int kTrialCredit = 4;
  static constexpr int kHealthyCredit = 24;
  static constexpr int kMostCredit = 256;
  static constexpr Millis kPause{250};

  int credit_ = kHealthyCredit;
  bool churning_ = false;
  Time retry_at_;
};

}  // namespace heatsink::hot
