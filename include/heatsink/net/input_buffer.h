#pragma once

#include <span>
#include <string_view>

#include "heatsink/base/shared_bytes.h"

namespace heatsink::net {

// Bytes that were read but not yet used, in one piece. Its memory follows the bytes that have
// arrived, and it holds none while it is empty.
class InputBuffer {
 public:
  bool empty() const { return begin_ == end_; }
  size_t size() const { return end_ - begin_; }
  std::string_view view() const {
    return empty() ? std::string_view() : std::string_view(storage_.data() + begin_, size());
  }

  // Room for at least `bytes` more; commit() says how much of it was filled.
  std::span<char> reserve(size_t bytes);
  void commit(size_t bytes) { end_ += bytes; }
  void append(std::string_view bytes);
  void consume(size_t bytes);
  void clear() { consume(size()); }

 private:
  SharedBytes storage_;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace heatsink::net
