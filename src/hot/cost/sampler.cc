#include "heatsink/hot/cost/sampler.h"

namespace heatsink::hot {
namespace {

constexpr uint32_t kLongestMeanGap = 256;
// Samples in a slice for all senders' strata, and as many for all keys'. The strata in use share
// them, within the two limits.
constexpr uint32_t kSamplesOfASort = 192;
constexpr uint32_t kFewestSamples = 2;
constexpr uint32_t kMostSamples = 32;

}  // namespace

uint32_t Sampler::take(uint64_t key_hash, uint8_t of_sender) {
  const size_t number = stratum_of(key_hash, of_sender);
  Stratum& stratum = strata_[number];
  if (stratum.left != 0) return 1;
  stratum.in_slice += stratum.gap;
  const uint32_t mean_gap = std::clamp<uint32_t>(
      std::max(stratum.in_slice, stratum.in_last_slice) / samples_each_[number / kOfEachSort], 1,
      kLongestMeanGap);
  // Gaps vary, so that samples don't fall in step with a pattern in the traffic.
  random_ = scramble(random_ + 1);
  stratum.left = 1 + random_ % (2 * mean_gap - 1);
  return std::exchange(stratum.gap, stratum.left);
}

void Sampler::next_slice() {
  by_key_ = {};
  for (size_t sort = 0; sort < samples_each_.size(); ++sort) {
    uint32_t in_use = 0;
    for (Stratum& stratum : std::span(strata_).subspan(sort * kOfEachSort, kOfEachSort)) {
      if (stratum.in_slice == 0 && stratum.in_last_slice == 0 && stratum.gap == 1) continue;
      if (stratum.in_slice > 0) {
        ++in_use;
      } else if (stratum.in_last_slice > 0) {
        // Traffic has fallen, so the rest of a long gap could take long to pass.
        stratum.gap -= std::exchange(stratum.left, 1) - 1;
      } else {
        stratum = {};  // Whoever comes next didn't send the requests since the last sample.
      }
      stratum.in_last_slice = std::exchange(stratum.in_slice, 0);
    }
    samples_each_[sort] =
        std::clamp(kSamplesOfASort / std::max(in_use, 1U), kFewestSamples, kMostSamples);
  }
}

}  // namespace heatsink::hot
