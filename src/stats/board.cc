#include "heatsink/stats/board.h"

#include <algorithm>

namespace heatsink::stats {

void Board::drain(report::Exchange& exchange) {
  if (!exchange.collect(incoming_, snapshot_)) return;
  for (const report::HotRow& row : incoming_.rows()) rows_[row.id] = row;
  incoming_.clear();
  // A row stands for the rest of its window and all of the next.
  std::erase_if(rows_,
                [this](const auto& row) { return row.second.window + 1 < snapshot_.window; });
  if (rows_.size() > report::RowQueue::kCapacity) {
    const std::vector<const report::HotRow*> ranked = hot_rows(rows_.size());
    for (size_t i = report::RowQueue::kCapacity; i < ranked.size(); ++i) {
      crowded_out_ += rows_.erase(uint64_t{ranked[i]->id});
    }
  }

  snapshot_.proxy.overflows[report::Overflow::kHotkeyRows] = incoming_.dropped() + crowded_out_;
  earlier_.push_back(snapshot_);
  while (earlier_.size() > 2 && snapshot_.taken - earlier_[1].taken >= Seconds(1)) {
    earlier_.pop_front();
  }
}

std::vector<const report::HotRow*> Board::hot_rows(size_t limit) const {
  std::vector<const report::HotRow*> ranked;
  ranked.reserve(rows_.size());
  for (const auto& [id, row] : rows_) ranked.push_back(&row);
  std::ranges::sort(ranked, std::greater(),
                    [](const report::HotRow* row) { return std::pair(row->qps(), row->id); });
  ranked.resize(std::min(limit, ranked.size()));
  return ranked;
}

double Board::rate_since_earliest(uint64_t now, uint64_t then) const {
  const double seconds = to_seconds(snapshot_.taken - earlier_.front().taken);
  return seconds > 0 && now > then ? static_cast<double>(now - then) / seconds : 0;
}

double Board::qps() const {
  return rate_since_earliest(snapshot_.proxy.requests, earlier_.front().proxy.requests);
}

double Board::backend_qps(const report::BackendStatus& backend) const {
  const auto& before = earlier_.front().backends;
  const auto same = std::ranges::find(before, backend.name, &report::BackendStatus::name);
  return rate_since_earliest(backend.requests, same == before.end() ? 0 : same->requests);
}

}  // namespace heatsink::stats
