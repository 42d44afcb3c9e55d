#include "heatsink/proxy/schedule/habits.h"

#include "heatsink/hot/request_cost.h"

namespace heatsink::proxy {
namespace {

using FractionalMicros = std::chrono::duration<float, std::micro>;

constexpr float kNoiseMicros = 5;
constexpr float kNoiseBytes = 4096;
// What one kind of slow command costs says little about another, so only this much carries over.
constexpr float kMostMicrosOfAnotherKind = 20;
constexpr uint8_t kLongestUntimedGap = 31;
constexpr Micros kLeastLeap{100};
constexpr Millis kMostForgiven{20};

// The first sample is believed at once. A later leap needs a second.
void learn(hot::Estimate& estimate, float sample, float noise) {
  estimate.is_known() ? estimate.add(sample, noise) : estimate.believe(sample);
}

}  // namespace

BySlowness<Duration> Habits::costs(uint64_t kind) const {
  BySlowness<Duration> each = kUsualCost;
  for (const bool is_slow : {false, true}) {
    const float micros = micros_[is_slow].mean();
    if (micros_[is_slow].is_known())
      each[is_slow] = std::chrono::ceil<Duration>(FractionalMicros(
          knows(kind, is_slow) ? micros : std::min(micros, kMostMicrosOfAnotherKind)));
    each[is_slow] += time_to_move(reply_bytes(is_slow));
  }
  return each;
}

bool Habits::is_due_for_timing(uint64_t kind, Duration forecast) {
  const bool is_new_kind = micros_[1].is_known() && kind != kind_ && untimed_gap_ > 1;
  if (is_new_kind) untimed_left_ /= 2;
  return (forecast >= FractionalMicros(hot::kCostlyMicros) && !is_steady_) || untimed_left_-- == 0;
}

// Redis may have been descheduled during the run. Its client would then wait that long for each
// other client in the queue, so a lone leap is forgiven.
Duration Habits::fair_cost(Duration forecast, Duration measured) {
  const bool is_leap = measured > 2 * forecast + kLeastLeap;
  const bool is_lone = std::exchange(leaps_, leaps_ << 1 | (is_leap ? 1 : 0)) == 0;
  return is_leap && is_lone ? std::max<Duration>(forecast, measured - kMostForgiven) : measured;
}

Duration Habits::usual_time(uint32_t quick_requests) const {
  return std::chrono::ceil<Duration>(
      FractionalMicros(micros_[0].mean() * static_cast<float>(quick_requests)));
}

void Habits::learn_size(BySlowness<uint32_t> requests, size_t reply_bytes) {
  const float each =
      static_cast<float>(reply_bytes) / static_cast<float>(requests[0] + requests[1]);
  is_steady_ = requests[1] == 0 && micros_[0].is_known() && micros_[0].suspected() == 0;
  for (const bool is_slow : {false, true}) {
    if (requests[is_slow] > 0) learn(bytes_[is_slow], each, kNoiseBytes);
  }
}

void Habits::learn_time(uint64_t kind, BySlowness<uint32_t> requests, Duration time) {
  const bool is_slow = requests[1] > 0;
  float micros = FractionalMicros(time).count();
  const bool was_cheap = micros < hot::kCostlyMicros || is_steady_;
  untimed_left_ = untimed_gap_ =
      was_cheap ? std::min<uint8_t>(2 * untimed_gap_ + 1, kLongestUntimedGap) : 0;
  if (is_slow) {
    micros -= micros_[0].mean() * static_cast<float>(requests[0]);
    if (std::exchange(kind_, kind) != kind) micros_[1] = {};
  }
  micros = std::max(micros, 0.0F) / static_cast<float>(requests[is_slow]);
  // A quick command that seems costly was more likely timed while Redis was descheduled.
  is_slow ? learn(micros_[1], micros, kNoiseMicros) : micros_[0].add(micros, kNoiseMicros);
}

}  // namespace heatsink::proxy
