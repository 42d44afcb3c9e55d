#pragma once

// Notices stampedes: many misses of one key, and then about as many writes of it.
//
// It sees every miss, since a sample of heavy traffic could hold none of a stampede's. So a miss
// costs one counter in a fixed table, and a key is named only when a write follows many misses.

#include <functional>
#include <set>
#include <vector>

#include "heatsink/hot/access.h"
#include "heatsink/report/stampede.h"

namespace heatsink::hot {

class StampedeFinder {
 public:
  using Describe =
      std::function<report::Label(std::string_view key, int db, const command::Spec& read)>;
  explicit StampedeFinder(Describe describe) : describe_(std::move(describe)) {}

  void on_miss(uint64_t key_hash, const command::Spec& read, Time now);
  void on_write(const Access& write, uint64_t key_hash, std::string_view key, Time now) {
    Slot& slot = slots_[key_hash % kSlots];
    if (slot.key_hash == key_hash) [[unlikely]]
      on_write_after_miss(slot, write, key, now);
  }
  const report::Stampedes& found() const { return found_; }

 private:
  static constexpr size_t kSlots = 8192;

  struct Misses {
    uint32_t count = 0;
    Time first;
    Time last;
  };
  // The writes that follow many misses.
  struct Wave {
    std::shared_ptr<const report::Label> label;
    Misses misses;
    Time first_write;
    Time last_write = first_write;
    uint32_t rebuilds = 0;
    uint32_t reported = 0;  // How many of its rebuilds have been reported as wasted.
    std::set<uint64_t> writers = {};

    bool is_over(Time now) const;
  };
  struct Slot {
    uint64_t key_hash = 0;
    uint32_t weight = 0;  // Other keys' misses wear it down, and take the slot when it is 0.
    const command::Spec* read = nullptr;
    Misses misses;  // The misses since the wave began, if there is a wave.
    std::unique_ptr<Wave> wave;
  };

  void on_write_after_miss(Slot& slot, const Access& write, std::string_view key, Time now);
  void report(Wave& wave);

  Describe describe_;
  std::vector<Slot> slots_{kSlots};
  report::Stampedes found_;
};

}  // namespace heatsink::hot
