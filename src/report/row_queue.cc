#include "heatsink/report/row_queue.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace heatsink::report {

void RowQueue::insert(Entry entry) {
  if (entries_.size() == kCapacity) {
    ++dropped_;
    if (entry.qps <= entries_.front().qps) return;
    std::ranges::pop_heap(entries_, std::greater(), &Entry::qps);
    entries_.pop_back();
  }
  entries_.reserve(kCapacity);  // Growing would move them all at once.
  entries_.push_back(std::move(entry));
  std::ranges::push_heap(entries_, std::greater(), &Entry::qps);
}

void RowQueue::merge_from(RowQueue& other) {
  if (entries_.empty()) entries_.swap(other.entries_);
  for (Entry& entry : other.entries_) insert(std::move(entry));
  other.entries_.clear();
  dropped_ += std::exchange(other.dropped_, 0);
}

std::vector<HotRow> RowQueue::take_all() {
  std::ranges::sort(entries_, {}, &Entry::number);
  std::vector<HotRow> rows;
  rows.reserve(entries_.size());
  for (Entry& entry : entries_) rows.push_back(std::move(entry.row));
  entries_.clear();
  return rows;
}

}  // namespace heatsink::report
