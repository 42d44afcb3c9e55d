#include "heatsink/net/output_queue.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace heatsink::net {
namespace {

constexpr size_t kSmallestSegment = 8000;
constexpr size_t kLargestSegment = 64000;
constexpr size_t kSegmentsPerSend = 256;

}  // namespace

[[gnu::noinline]] void OutputQueue::append_to_new_segment(std::string_view bytes) {
  if (bytes.empty()) return;
  // Only a run of copied bytes earns larger segments: one between two shared runs stays small.
  const size_t previous = room_ == 0 ? 0 : segments_.back().storage.size();
  const size_t wanted = std::clamp(2 * previous, kSmallestSegment, kLargestSegment);
  SharedBytes storage = SharedBytes::at_least(std::max(wanted, bytes.size()));
  bytes.copy(storage.data(), bytes.size());
  push_segment(std::move(storage), bytes.size());
}

[[gnu::noinline]] void OutputQueue::push_segment(SharedBytes storage, size_t used) {
  char* begin = storage.data();
  room_ = storage.size() - used;
  size_ += used;
  segments_.push(*new Segment{{}, std::move(storage), begin, begin + used});
}

void OutputQueue::take_from(OutputQueue& other) {
  if (other.empty()) return;
  while (!other.segments_.empty()) segments_.push(other.segments_.pop());
  size_ += std::exchange(other.size_, 0);
  room_ = std::exchange(other.room_, 0);
}

void OutputQueue::clear() { drop(size_); }

SharedBytes OutputQueue::take_bytes() {
  SharedBytes all = SharedBytes::uninitialized(size_);
  for (char* at = all.data(); !empty(); drop(front().size()))
    at += front().copy(at, front().size());
  return all;
}

ssize_t OutputQueue::send_to(int fd) {
  const Segment& first = segments_.front();
  ssize_t sent = 0;
  if (first.next == nullptr) {
    sent = send(fd, first.begin, size_, MSG_NOSIGNAL);
  } else {
    std::array<iovec, kSegmentsPerSend> parts;
    msghdr message{};
    message.msg_iov = parts.data();
    for (const Segment* at = &first; at != nullptr && message.msg_iovlen < parts.size();
         at = at->next) {
      parts[message.msg_iovlen++] = {at->begin, static_cast<size_t>(at->end - at->begin)};
    }
    sent = sendmsg(fd, &message, MSG_NOSIGNAL);
  }
  if (sent > 0) drop(sent);
  return sent;
}

void OutputQueue::drop(size_t bytes) {
  size_ -= bytes;
  while (bytes > 0) {
    Segment& first = segments_.front();
    const size_t part = std::min<size_t>(bytes, first.end - first.begin);
    first.begin += part;
    bytes -= part;
    if (first.begin == first.end) delete &segments_.pop();
  }
  if (empty()) room_ = 0;
}

}  // namespace heatsink::net
