#include "heatsink/proxy/request/reply_queue.h"

namespace heatsink::proxy {

[[gnu::flatten]] void PendingReply::complete(const resp::Reply& reply) {
  if (client_is_there()) {
    queue_->complete(*this, reply);
  } else {
    delete this;
  }
}

backend::Completion ReplyQueue::hold_all() {
  const hot::Ticket before_all = oldest_unanswered() - 1;
  auto behind = pending_.take_all();
  PendingReply& place = enqueue(*new PendingReply(before_all));
  place.mute();
  behind.take_ahead(pending_);
  pending_.take_ahead(behind);
  return backend::Completion(place);
}

void ReplyQueue::abandon_last(size_t count, std::string* requests) {
  auto all = pending_.take_all();
  count_ -= count;
  for (size_t kept = 0; kept < count_; ++kept) pending_.push(all.pop());
  while (!all.empty()) {
    PendingReply& place = all.pop();
    place.queue_ = nullptr;
    if (requests != nullptr) *requests += place.bytes.view();
    request_size_ -= place.request_size_;
    if (!place.early_reply_) continue;
    held_bytes_ -= place.early_reply_.size();
    delete &place;
  }
}

void ReplyQueue::complete(PendingReply& place, const resp::Reply& reply) {
  if (reply.bytes.size() > kSmallReplyBytes) [[unlikely]]
    return complete_large(place, reply);
  if (window_ < kWideWindow) [[unlikely]]
    ++window_;
  deliver(place, reply);
}

[[gnu::noinline]] void ReplyQueue::complete_large(PendingReply& place, const resp::Reply& reply) {
  window_ = kNarrowWindow;
  deliver(place, reply);
  owner_.on_replies_piling_up();
}

void ReplyQueue::deliver(PendingReply& place, const resp::Reply& reply) {
  if (&place != &pending_.front()) [[unlikely]] {
    hold(place, reply);
    return;
  }
  place.muted_ ? stream_.schedule_flush() : write(reply, place.counter_);
  retire(place);
  if (held_bytes_ > 0) write_held();
}

[[gnu::noinline]] void ReplyQueue::write_held() {
  while (!pending_.empty() && pending_.front().early_reply_) {
    const SharedBytes& early = pending_.front().early_reply_;
    held_bytes_ -= early.size();
    if (!pending_.front().muted_) write(resp::Reply::of(early), pending_.front().counter_);
    retire(pending_.front());
  }
}

[[gnu::noinline]] void ReplyQueue::count_error(std::string_view error, size_t counter) {
  ++counters_.errors;
  ++counters_.errors_of[counter];
  if (error.starts_with("-THROTTLED ")) ++counters_.throttled_replies;
}

void ReplyQueue::retire(PendingReply& first) {
  pending_.pop();
  --count_;
  request_size_ -= first.request_size_;
  delete &first;
}

}  // namespace heatsink::proxy
