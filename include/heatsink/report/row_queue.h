#pragma once

#include <span>
#include <vector>

#include "heatsink/report/hot_row.h"

namespace heatsink::report {

// Rows in transit, in the order that they were made. Past its capacity it loses the coldest.
class RowQueue {
 public:
  static constexpr size_t kCapacity = 2048;

  void push(HotRow row) { rows_.push_back(std::move(row)); }
  // Call it after a run of pushes.
  void trim();
  // Leaves `other` empty. Both keep their memory.
  void merge_from(RowQueue& other);
  void clear() { rows_.clear(); }

  std::span<const HotRow> rows() const { return rows_; }
  // By this queue and by all that were merged into it.
  uint64_t dropped() const { return dropped_; }

 private:
  std::vector<HotRow> rows_;
  uint64_t dropped_ = 0;
};

}  // namespace heatsink::report
