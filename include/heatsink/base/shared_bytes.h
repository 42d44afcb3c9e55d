#pragma once

#include <cstring>
#include <string_view>
#include <utility>

#include "heatsink/base/pool.h"

namespace heatsink {

// A counted reference to a pooled run of bytes. All references stay on one thread.
class SharedBytes {
 public:
  SharedBytes() = default;
  SharedBytes(const SharedBytes& other) : header_(other.header_) {
    if (header_ != nullptr) ++header_->references;
  }
  SharedBytes(SharedBytes&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  SharedBytes& operator=(SharedBytes other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~SharedBytes() {
    if (header_ != nullptr && --header_->references == 0) give_back(header_);
  }

  static SharedBytes uninitialized(size_t size) {
    SharedBytes bytes;
    bytes.header_ = new (Pool::take(sizeof(Header) + size)) Header{1, size};
    return bytes;
  }
  // At least `size` bytes: as many as the block that holds them has room for.
  static SharedBytes at_least(size_t size) {
    return uninitialized(Pool::footprint(sizeof(Header) + size) - sizeof(Header));
  }
  static SharedBytes copy_of(std::string_view source) {
    SharedBytes bytes = uninitialized(source.size());
    source.copy(bytes.data(), source.size());
    return bytes;
  }
  static size_t footprint(size_t size) { return Pool::footprint(sizeof(Header) + size); }

  explicit operator bool() const { return header_ != nullptr; }
  // The next three must not be called on an empty reference.
  char* data() const { return reinterpret_cast<char*>(header_ + 1); }
  size_t size() const { return header_->size; }
  std::string_view view() const { return {data(), size()}; }

 private:
  struct Header {
    size_t references;
    size_t size;
  };

  [[gnu::noinline]] static void give_back(Header* header) {
    Pool::give(header, sizeof(Header) + header->size);
  }

  Header* header_ = nullptr;
};

}  // namespace heatsink
