#include "heatsink/backend/connection/journal.h"

#include <algorithm>

namespace heatsink::backend {
namespace {

// Each batch takes a round trip, and each cut costs Redis the culprit's work once more.
constexpr size_t kBatches = 32;

bool is_before(uint32_t one, uint32_t other) { return static_cast<int32_t>(one - other) < 0; }

}  // namespace

void Journal::record(net::OutputQueue& unsent, net::OutputQueue& out) {
  if (unsent.empty()) return;
  end_ += unsent.size();
  out.append(chunks_.emplace_back(unsent.take_bytes()));
}

void Journal::forget_answered(const CompletionQueue& waiting) {
  const uint32_t needed_from = waiting.empty() ? end_ : waiting.front().starts_at;
  while (!chunks_.empty() && !is_before(needed_from, begin_ + chunks_.front().size())) {
    begin_ += chunks_.front().size();
    chunks_.pop_front();
  }
}

std::pair<size_t, uint32_t> Journal::count_before(const CompletionQueue& waiting, uint32_t position,
                                                  size_t most) const {
  size_t count = 0;
  const Completion::Target* request = waiting.empty() ? nullptr : &waiting.front();
  for (; request != nullptr && count < most && is_before(request->starts_at, position); ++count)
    request = request->next;
  return {count, request != nullptr ? request->starts_at : end_};
}

bool Journal::on_cut(const CompletionQueue& waiting) {
  const size_t batch = std::exchange(in_batch_, 0);
  if (std::exchange(is_replaying_, true)) {
    if (batch > 1) one_by_one_until_ = batch_end_;
    return batch == 1;
  }
  batch_size_ = count_before(waiting, end_, SIZE_MAX).first / kBatches + 1;
  one_by_one_until_ = begin_;
  return false;
}

void Journal::replay(const CompletionQueue& waiting, net::OutputQueue& out) {
  if (in_batch_ > 0 && count_before(waiting, batch_end_, 1).first > 0) return;
  const bool is_careful = count_before(waiting, one_by_one_until_, 1).first > 0;
  std::tie(in_batch_, batch_end_) = count_before(waiting, end_, is_careful ? 1 : batch_size_);
  is_replaying_ = in_batch_ > 0;
  if (is_replaying_) copy(waiting.front().starts_at, batch_end_, out);
}

void Journal::hurry(net::OutputQueue& out) {
  if (std::exchange(is_replaying_, false) && std::exchange(in_batch_, 0) > 0)
    copy(batch_end_, end_, out);
}

void Journal::copy(uint32_t from, uint32_t to, net::OutputQueue& out) const {
  size_t skipped = from - begin_;
  size_t left = to - from;
  for (auto chunk = chunks_.begin(); left > 0; ++chunk) {
    const size_t start = std::min(skipped, chunk->size());
    const std::string_view part = chunk->view().substr(start, left);
    if (!part.empty()) out.append(part);
    skipped -= start;
    left -= part.size();
  }
}

}  // namespace heatsink::backend
