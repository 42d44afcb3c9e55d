#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "heatsink/hot/hot_command.h"
#include "heatsink/hot/sketch.h"

namespace heatsink::hot {

constexpr size_t kSlices = 10;
constexpr Millis kSliceLength{100};
// Any walk over all the candidates goes in steps of this cost. Visiting a plain candidate costs 1.
constexpr size_t kStepCost = 1024;
constexpr size_t kHotCommandCost = 32;

// A command that is frequent enough to be counted exactly.
struct Candidate {
  uint64_t id = 0;
  std::unique_ptr<HotCommand> hot;  // Null until the command has passed min_qps.
  uint32_t total = 0;               // The sum of the slices: about the last second.
  uint32_t min_qps = 0;  // What the rules say for this command; 0 until that has been needed.
  std::array<uint32_t, kSlices> slices{};
  uint64_t fleet_id = 0;  // Unlike `id`, the same in every instance.
  // The total when a slice was last forgotten, which covers a whole second.
  uint32_t last_second = 0;
  // A lower min_qps, for a command that is costly or whose key is hot. 0 if neither is so.
  uint32_t min_qps_by_cost = 0;
  report::Reason reason_by_cost = report::Reason::kRate;
  uint32_t elsewhere = 0;  // The other members' count.
};

// Counts commands by their hash, in bounded memory. A sketch stands in front, so that a cold
// command costs two counters and pushes no candidate out.
class HksMap {
 public:
  // `on_drop` is called on a hot candidate just before it is pushed out.
  explicit HksMap(std::function<void(Candidate&)> on_drop) : on_drop_(std::move(on_drop)) {}

  void configure(size_t capacity, uint32_t min_qps, uint32_t lowest_min_qps, bool in_fleet);

  // Null if the command is cold. The pointer lasts until a command is next counted or added.
  // `is_early()` says whether a rule gives the command a lower min_qps.
  template <typename IsEarly>
  Candidate* count(uint64_t id, IsEarly is_early) {
    return count(id, find(id), is_early);
  }
  // Like count(), for a caller that has just called find() and passes its result.
  template <typename IsEarly>
  Candidate* count(uint64_t id, Candidate* candidate, IsEarly is_early) {
    if (candidate == nullptr) {
      Gate& gate = gates_[is_early() ? 1 : 0];
      return gate.sketch.add_and_test(id, gate.entry_count) ? &insert(id, gate.entry_count)
                                                            : nullptr;
    }
    ++candidate->slices[slice_];
    ++candidate->total;
    return candidate;
  }

  Candidate* find(uint64_t id) {
    for (size_t slot = id & mask_; index_[slot] != 0; slot = (slot + 1) & mask_) {
      if ((index_[slot] & ~kPositionMask) != tag_of(id)) continue;
      Candidate& candidate = candidates_[(index_[slot] & kPositionMask) - 1];
      if (candidate.id == id) return &candidate;
    }
    return nullptr;
  }

  HotCommand* find_hot(uint64_t id) {
    const Candidate* candidate = find(id);
    return candidate != nullptr ? candidate->hot.get() : nullptr;
  }
  // Undoes the count() that has just returned this candidate.
  void uncount(Candidate& candidate) const {
    --candidate.slices[slice_];
    --candidate.total;
  }

  // Starts to fetch the memory that count() will need.
  void prefetch(uint64_t id) const {
    __builtin_prefetch(&index_[id & mask_]);
    gates_[0].sketch.prefetch(id);
  }

  Candidate& find_or_add(uint64_t id) {
    Candidate* candidate = find(id);
    return candidate != nullptr ? *candidate : insert(id, 0);
  }

  // Forgets the oldest slice and starts a new one.
  void next_slice();
  // How many slices, before the open one, the candidate's count reaches back.
  size_t age_in_slices(const Candidate& candidate) const;

  std::span<Candidate> candidates() { return candidates_; }
  size_t capacity() const { return capacity_; }
  // How many candidates were pushed out while they still had a count.
  uint64_t dropped() const { return dropped_; }

 private:
  struct Gate {
    Sketch sketch;
    uint32_t entry_count = 1;  // How often the sketch must have seen a command to let it in.
    size_t slices = 1;         // How many slices the sketch may take to reach that count.
    size_t age = 0;

    void tune(uint32_t min_qps, bool in_fleet);
  };

  static constexpr uint32_t kPositionMask = (1 << 20) - 1;
  static uint32_t tag_of(uint64_t id) { return static_cast<uint32_t>(id) & ~kPositionMask; }

  Candidate& insert(uint64_t id, uint32_t count);
  void keep_hottest(size_t count);
  void add_to_index(Candidate& candidate);
  void rebuild_index();

  std::function<void(Candidate&)> on_drop_;
  std::array<Gate, 2> gates_;
  std::vector<Candidate> candidates_;
  // Open addressing. Each entry has a candidate's position, from 1, and a tag from its id. The tag
  // usually spares a cold command from reading the candidate.
  std::vector<uint32_t> index_;
  size_t mask_ = 0;
  size_t capacity_ = 0;
  size_t slice_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace heatsink::hot
