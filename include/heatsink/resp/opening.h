#pragma once

#include <endian.h>

#include <cstdint>
#include <cstring>

#include "heatsink/resp/request.h"
#include "heatsink/resp/short_line.h"

namespace heatsink::resp {

// The first bytes of a request, such as "*2\r\n$3\r\nGET", which hold its command's name and its
// number of arguments. Comparing two takes less than reading one.
class Opening {
 public:
  static constexpr size_t kBytes = 16;

  Opening() = default;  // It matches nothing.
  // The opening matches nothing unless the request has under ten words, and a name of up to eight
  // bytes.
  explicit Opening(const Request& request) {
    const std::string_view name = request.args[0];
    if (name.data() != request.bytes.data() + sizeof lengths_ || name.empty() ||
        name.size() > sizeof name_ || request.bytes.size() < kBytes)
      return;
    lengths_ = word_at(request.bytes.data());
    name_mask_ = ~uint64_t{0} >> (64 - 8 * name.size());
    name_ = word_at(name.data()) & name_mask_;
  }

  // At least kBytes must be readable at `bytes`.
  bool matches(const char* bytes) const {
    return word_at(bytes) == lengths_ && (word_at(bytes + sizeof lengths_) & name_mask_) == name_;
  }
  // Hashes the lengths and the first two letters of the name. Every command's name has at least
  // two.
  static uint64_t hash_of(const char* bytes) {
    return (word_at(bytes) + (word_at(bytes + sizeof lengths_) & 0xffff)) * 0x9e3779b97f4a7c15;
  }

 private:
  static uint64_t word_at(const char* at) {
    uint64_t word = 0;
    std::memcpy(&word, at, sizeof word);
    return le64toh(word);
  }

  uint64_t lengths_ = 0;
  uint64_t name_ = 1;
  uint64_t name_mask_ = 0;
};

}  // namespace heatsink::resp
