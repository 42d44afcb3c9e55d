#include "heatsink/report/row_queue.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "heatsink/base/pool.h"

namespace heatsink::report {

void RowQueue::trim() {
  if (rows_.size() <= kCapacity) return;
  // Ranks are selected rather than rows sorted: of two rows for one command, the later must stay
  // so.
  PoolVector<double> rates(rows_.size());
  std::ranges::transform(rows_, rates.begin(), &HotRow::qps);
  const auto last_kept = rates.begin() + kCapacity - 1;
  std::ranges::nth_element(rates, last_kept, std::greater());
  const double cut = *last_kept;
  ptrdiff_t room_at_cut = std::count(rates.begin(), last_kept + 1, cut);
  dropped_ += std::erase_if(rows_, [&](const HotRow& row) {
    return row.qps() < cut || (row.qps() == cut && room_at_cut-- <= 0);
  });
}

void RowQueue::merge_from(RowQueue& other) {
  std::ranges::move(other.rows_, std::back_inserter(rows_));
  other.clear();
  dropped_ += std::exchange(other.dropped_, 0);
  trim();
}

}  // namespace heatsink::report
