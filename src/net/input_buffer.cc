#include "heatsink/net/input_buffer.h"

#include <algorithm>

namespace heatsink::net {

std::span<char> InputBuffer::reserve(size_t bytes) {
  if (!storage_ || storage_.size() - end_ < bytes) {
    // Growing by a share of its size keeps the copying linear in what is read.
    SharedBytes larger = SharedBytes::at_least(size() + std::max(size() / 2, bytes));
    end_ = view().copy(larger.data(), size());
    begin_ = 0;
    storage_ = std::move(larger);
  }
  return {storage_.data() + end_, storage_.size() - end_};
}

void InputBuffer::append(std::string_view bytes) {
  if (!bytes.empty()) commit(bytes.copy(reserve(bytes.size()).data(), bytes.size()));
}

void InputBuffer::consume(size_t bytes) {
  begin_ += bytes;
  if (empty()) *this = InputBuffer();
}

}  // namespace heatsink::net
