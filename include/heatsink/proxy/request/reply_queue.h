#pragma once

#include "heatsink/backend/completion.h"
#include "heatsink/base/fifo.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/command/spec.h"
#include "heatsink/hot/access.h"
#include "heatsink/net/stream.h"
#include "heatsink/proxy/request/request_bytes.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/reply.h"

namespace heatsink::proxy {

class Caller;
class ReplyQueue;

// The place of one reply in its client's order. If the client leaves first, the place stays until
// its reply comes and then deletes itself.
class PendingReply : public backend::Completion::Target {
 public:
  explicit PendingReply(hot::Ticket ticket = 0) : ticket_(ticket) {}
  PendingReply(const PendingReply&) = delete;
  PendingReply& operator=(const PendingReply&) = delete;
  virtual ~PendingReply() = default;

  void complete(const resp::Reply& reply) override;

  bool client_is_there() const { return queue_ != nullptr; }
  bool is_muted() const { return muted_; }
  // The ticket that its request had when it was taken in.
  hot::Ticket ticket() const { return ticket_; }
  RequestBytes bytes;  // Empty unless the request may be sent or named again.

 protected:
  void set_ticket(hot::Ticket ticket) { ticket_ = ticket; }
  // The reply will be waited for, but not passed on.
  void mute() { muted_ = true; }

 private:
  friend class ReplyQueue;

  uint32_t request_size_ = 0;
  uint16_t counter_ = 0;  // The counter of its command.
  bool muted_ = false;
  ReplyQueue* queue_ = nullptr;
  PendingReply* next_pending_ = nullptr;
  SharedBytes early_reply_;  // Holds a reply that came before those ahead of it.
  hot::Ticket ticket_;
};

// The client gets the SharedBytes that `edit` makes of the reply, or nothing if those are empty.
// `edit` is called only if the client is still there.
template <typename Edit>
class EditedReply final : public PendingReply {
 public:
  EditedReply(hot::Ticket ticket, Edit edit) : PendingReply(ticket), edit_(std::move(edit)) {}

  void complete(const resp::Reply& reply) override {
    const SharedBytes edited = client_is_there() ? edit_(reply) : SharedBytes();
    if (!edited) mute();
    PendingReply::complete(edited ? resp::Reply::of(edited) : reply);
  }

 private:
  Edit edit_;
};

// Gives one client its replies in the order of its requests, and says how many it may have out.
class ReplyQueue {
 public:
  // Beyond this, the client's further requests wait.
  static constexpr size_t kMaxUnreadBytes = size_t{1} << 20;

  ReplyQueue(Caller& owner, net::Stream& stream, report::ProxyCounters& counters)
      : owner_(owner), stream_(stream), counters_(counters) {}
  ReplyQueue(const ReplyQueue&) = delete;
  ReplyQueue& operator=(const ReplyQueue&) = delete;
  ~ReplyQueue() { abandon_last(count_); }

  // Counts a call of the command, and puts any errors among the next replies down to it. Null is an
  // unknown command.
  void count_call(const command::Spec* spec) {
    counter_ = spec != nullptr ? spec->counter : 0;
    ++counters_.calls_of[counter_];
  }
  // The next replies belong to no command.
  void forget_call() { counter_ = 0; }

  // Gives the next reply, which is known already.
  void answer(const resp::Reply& reply) {
    if (!muted_) push(reply);
  }
  // A message that takes its turn among the replies, and is never muted.
  void push(const resp::Reply& reply) {
    if (pending_.empty()) {
      write(reply, counter_);
    } else {
      PendingReply& place = enqueue(*new PendingReply);
      place.counter_ = counter_;
      hold(place, reply);
    }
  }
  // The next reply will come to `place`, which is made with `new` and now belongs here.
  PendingReply& add(PendingReply& place, size_t request_bytes) {
    place.muted_ = muted_;
    place.counter_ = counter_;
    place.request_size_ = std::min(request_bytes, kMaxRequestBytes);
    request_size_ += place.request_size_;
    return enqueue(place);
  }
  // No further reply is written until the completion is answered. The queue must not be empty.
  backend::Completion hold_all();
  // Keeps the request that the last place is for, so that it can be made again.
  void keep_with_last(const resp::Request& request) {
    RequestBytes& bytes = pending_.back().bytes;
    if (bytes.view().empty() && !bytes.copy_if_short(request.bytes))
      bytes.share(SharedBytes::copy_of(request.bytes));
  }
  const PendingReply& first() const { return pending_.front(); }

  // Mutes the replies to the requests that follow, or ends that.
  void set_muted(bool muted) { muted_ = muted; }
  void mute_first() { pending_.front().mute(); }

  bool empty() const { return pending_.empty(); }
  size_t size() const { return count_; }
  // How many places there are from this one to the last.
  size_t count_from(const PendingReply& place) const {
    size_t count = 0;
    for (const PendingReply* each = &place; each != nullptr; each = each->next_pending_) ++count;
    return count;
  }
  // Whether more is in flight than a fresh connection may have.
  bool is_deep() const { return count_ >= kNarrowWindow; }
  // The client will never get these replies. Their requests are added to `requests`, unless it is
  // null.
  void abandon_last(size_t count, std::string* requests = nullptr);
  hot::Ticket oldest_unanswered() const {
    return empty() ? hot::kNoTicket : pending_.front().ticket_;
  }
  // The size of the replies that the client has yet to read.
  size_t unread_bytes() const { return stream_.output_size() + held_bytes_; }
  bool has_room() const {
    return count_ < window_ && request_size_ < kMaxRequestBytes && unread_bytes() < kMaxUnreadBytes;
  }
  // Whether there is room for one more short request without making the queue deep.
  bool has_room_in_streak() const { return !is_deep() && unread_bytes() < kMaxUnreadBytes; }

 private:
  friend class PendingReply;

  // No reply's size is known beforehand, so the window starts narrow and small replies widen it.
  static constexpr uint32_t kNarrowWindow = 64;
  static constexpr uint32_t kWideWindow = 1024;
  static constexpr size_t kSmallReplyBytes = size_t{16} << 10;
  static constexpr size_t kMaxRequestBytes = size_t{4} << 20;

  PendingReply& enqueue(PendingReply& place) {
    place.queue_ = this;
    pending_.push(place);
    ++count_;
    return place;
  }
  void write(const resp::Reply& reply, size_t counter) {
    if (reply.bytes.front() == '-') [[unlikely]]
      count_error(reply.bytes, counter);
    if (reply.shared != nullptr) {
      stream_.output().append(*reply.shared);
    } else {
      stream_.output().append(reply.bytes);
    }
  }
  [[gnu::noinline]] void hold(PendingReply& place, const resp::Reply& reply) {
    place.early_reply_ = reply.keep();
    held_bytes_ += reply.bytes.size();
  }
  void complete(PendingReply& place, const resp::Reply& reply);
  void complete_large(PendingReply& place, const resp::Reply& reply);
  void deliver(PendingReply& place, const resp::Reply& reply);
  void count_error(std::string_view error, size_t counter);
  void retire(PendingReply& first);
  void write_held();

  Caller& owner_;
  net::Stream& stream_;
  report::ProxyCounters& counters_;
  // The first entry is always still without its reply.
  Fifo<PendingReply, &PendingReply::next_pending_> pending_;
  uint32_t count_ = 0;
  uint32_t window_ = kNarrowWindow;
  size_t request_size_ = 0;
  size_t held_bytes_ = 0;
  uint16_t counter_ = 0;
  bool muted_ = false;
};

}  // namespace heatsink::proxy
