#pragma once

#include <sys/types.h>

#include <cstring>
#include <string_view>

#include "heatsink/base/fifo.h"
#include "heatsink/base/shared_bytes.h"

namespace heatsink::net {

// Bytes on their way to a socket. Holds no memory while it is empty.
class OutputQueue {
 public:
  OutputQueue() = default;
  OutputQueue(const OutputQueue&) = delete;
  OutputQueue& operator=(const OutputQueue&) = delete;
  ~OutputQueue() { clear(); }

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }

  void append(std::string_view bytes) {
    if (bytes.size() >= room_) {
      append_to_new_segment(bytes);
      return;
    }
    char*& end = segments_.back().end;
    std::memcpy(end, bytes.data(), bytes.size());
    end += bytes.size();
    room_ -= bytes.size();
    size_ += bytes.size();
  }
  static constexpr size_t kSmallestShared = 2048;
  // Large values are referred to, not copied, so they must not change afterwards.
  void append(const SharedBytes& bytes) {
    if (bytes.size() < kSmallestShared) {
      append(bytes.view());
    } else {
      push_segment(bytes, bytes.size());
    }
  }
  // Leaves `other` empty.
  void take_from(OutputQueue& other);
  void clear();

  // The first contiguous piece. The queue must not be empty.
  std::string_view front() const { return {segments_.front().begin, segments_.front().end}; }
  void drop(size_t bytes);
  // Empties the queue, and returns its bytes in one piece.
  SharedBytes take_bytes();

  // One system call. Returns what send() does, and drops the bytes that went.
  ssize_t send_to(int fd);

 private:
  struct Segment : Pooled {
    SharedBytes storage;
    char* begin = nullptr;
    char* end = nullptr;
    Segment* next = nullptr;
  };

  void append_to_new_segment(std::string_view bytes);
  void push_segment(SharedBytes storage, size_t used);

  Fifo<Segment, &Segment::next> segments_;
  size_t size_ = 0;
  size_t room_ = 0;  // Unused bytes at the end of the last segment.
};

}  // namespace heatsink::net
