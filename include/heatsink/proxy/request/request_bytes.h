#pragma once

#include <array>
#include <cstring>

#include "heatsink/base/shared_bytes.h"

namespace heatsink::proxy {

// A request as it was sent, or nothing. A short one needs no block of its own.
class RequestBytes {
 public:
  bool copy_if_short(std::string_view bytes) {
    if (!copy_in_two_moves<32>(bytes) && !copy_in_two_moves<16>(bytes) &&
        !copy_in_two_moves<64>(bytes))
      return false;
    short_size_ = static_cast<uint8_t>(bytes.size());
    return true;
  }
  const SharedBytes& share(SharedBytes bytes) { return shared_ = std::move(bytes); }
  std::string_view view() const {
    return shared_ ? shared_.view() : std::string_view(short_.data(), short_size_);
  }

 private:
  // Copies the first and the last kMove bytes, which may overlap. That is quicker than calling
  // memcpy.
  template <size_t kMove>
  bool copy_in_two_moves(std::string_view bytes) {
    if (bytes.size() - kMove > kMove) return false;
    std::memcpy(short_.data(), bytes.data(), kMove);
    std::memcpy(short_.data() + bytes.size() - kMove, bytes.end() - kMove, kMove);
    return true;
  }

  SharedBytes shared_;
  uint8_t short_size_ = 0;
  std::array<char, 128> short_;
};

}  // namespace heatsink::proxy
