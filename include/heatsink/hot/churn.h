#pragma once

#include <algorithm>

#include "heatsink/base/time.h"

namespace heatsink::hot {

// Decides whether caching a command pays. Hits earn credit and fills lost to writes spend it; with
// none left, the command is plainly forwarded for a while and then tried again.
class Churn {
 public:
  void on_hit() {
    credit_ = std::min(credit_ + 1, kMostCredit);
    churning_ = churning_ && credit_ < kHealthyCredit;
  }
  void on_fill_lost(size_t key_count, Time now) {
    credit_ -= kFillCostPerKey * static_cast<int>(key_count);
    if (credit_ >= 0) return;
    credit_ = kTrialCredit;
    churning_ = true;
    retry_at_ = now + kPause;
  }

  bool paused(Time now) const { return now < retry_at_; }
  // True through the trials too, until one succeeds.
  bool churning() const { return churning_; }

 private:
  static constexpr int kFillCostPerKey = 2;  // CLIENT CACHING and PTTL.
  static constexpr int kTrialCredit = 4;
  static constexpr int kHealthyCredit = 24;
  static constexpr int kMostCredit = 256;
  static constexpr Millis kPause{250};

  int credit_ = kHealthyCredit;
  bool churning_ = false;
  Time retry_at_;
};

}  // namespace heatsink::hot
