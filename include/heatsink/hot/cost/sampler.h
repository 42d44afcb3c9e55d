#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "heatsink/base/hash.h"

namespace heatsink::hot {

// Picks the requests that are observed though nothing is known against them: all while traffic is
// light, and one in 256 when it is heavy.
//
// Each sender's requests are sampled apart from the others', and so are those for each busy key. So
// the figures for one are as good beside a flood as on an idle proxy. Such a part of the traffic is
// a *stratum*. There is a fixed number of them, and senders or keys that hash alike share one.
class Sampler {
 public:
  static constexpr uint8_t kUnknownSender = 0;
  static constexpr size_t kMostFollowed = 48;

  explicit Sampler(uint64_t seed) : random_(seed) {}
  static uint8_t stratum_of_sender(uint64_t id) { return 1 + id % (kOfEachSort - 1); }

  // Counts a request. If this returns true, call take() next.
  bool is_due(uint64_t key_hash, uint8_t of_sender) {
    return --strata_[stratum_of(key_hash, of_sender)].left == 0;
  }
  // Returns how many requests the one in hand stands for: 1, unless it is a sample.
  uint32_t take(uint64_t key_hash, uint8_t of_sender);

  // Gives the requests that have this first key a stratum of their own, until the next slice.
  void follow(uint64_t key_hash) {
    by_key_[key_hash % by_key_.size()] = kOfEachSort + key_hash % kOfEachSort;
  }
  void next_slice();

 private:
  static constexpr size_t kOfEachSort = 128;  // The senders' strata come first, and then the keys'.

  struct Stratum {
    uint32_t left = 1;
    uint32_t gap = 1;
    uint32_t in_slice = 0;
    uint32_t in_last_slice = 0;
  };

  size_t stratum_of(uint64_t key_hash, uint8_t of_sender) const {
    return std::max(by_key_[key_hash % by_key_.size()], of_sender);
  }

  std::array<uint8_t, 4096> by_key_{};
  std::array<Stratum, 2 * kOfEachSort> strata_{};
  // Samples to take in a slice: for a sender, and for a key.
  std::array<uint32_t, 2> samples_each_{32, 32};
  uint64_t random_;
};

}  // namespace heatsink::hot
