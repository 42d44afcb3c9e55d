#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace heatsink::hot {

// A running mean that one odd sample can't upset, as when Redis is descheduled while it is timed. A
// leap up or down is believed only when two samples in a row show it, and then at once.
class Estimate {
 public:
  // A sample is a leap up only if it exceeds four times the mean by more than `noise`.
  void add(float sample, float noise) {
    const bool was_above = std::exchange(is_above_, sample > 4 * mean() + noise);
    const bool was_below = std::exchange(is_below_, 4 * sample + noise < mean());
    const float previous = std::exchange(last_, sample);
    if ((is_above_ && was_above) || (is_below_ && was_below))
      return believe(is_above_ ? std::min(sample, previous) : std::max(sample, previous));
    if (is_above_) return;
    samples_ += samples_ < kMemory ? 1 : 0;
    mean_ += (sample - mean_) /
             static_cast<float>(mean_ > noise ? std::min(samples_, kShortMemory) : samples_);
  }
  void believe(float value) { *this = Estimate(value); }

  Estimate() = default;
  bool is_known() const { return samples_ > 0; }
  float mean() const { return std::max(mean_, 0.0F); }
  // The last sample, if it is a leap up that the next may confirm; otherwise 0.
  float suspected() const { return is_above_ ? last_ : 0; }

 private:
  static constexpr uint8_t kMemory = 64;
  static constexpr uint8_t kShortMemory = 12;  // Large values are measured well by few samples.

  explicit Estimate(float value) : mean_(value), last_(value), samples_(1) {}

  float mean_ = 0;
  float last_ = 0;
  uint8_t samples_ = 0;
  bool is_above_ = false;
  bool is_below_ = false;
};

}  // namespace heatsink::hot
