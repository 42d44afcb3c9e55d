#pragma once

#include <vector>

#include "heatsink/report/hot_row.h"

namespace heatsink::report {

// Rows in transit. Past its capacity it loses the coldest.
class RowQueue {
 public:
  static constexpr size_t kCapacity = 2048;

  void push(HotRow row) { insert({row.qps(), ++pushed_, std::move(row)}); }
  // Moves the rows of `other` here. The rows of both must have been pushed into one queue at first.
  void merge_from(RowQueue& other);
  // In the order that they were pushed: of two rows for one command, the later stands.
  std::vector<HotRow> take_all();

  // How many rows were lost, by this queue and by all that were merged into it.
  uint64_t dropped() const { return dropped_; }

 private:
  struct Entry {
    double qps;
    uint64_t number;
    HotRow row;
  };

  void insert(Entry entry);

  std::vector<Entry> entries_;  // A heap, with the coldest first.
  uint64_t pushed_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace heatsink::report
