#pragma once

#include <cstdint>
#include <string_view>

namespace heatsink {

uint64_t hash_bytes(std::string_view bytes, uint64_t seed);

uint64_t random_seed();

// Spreads every bit of `value` over the result, one to one.
constexpr uint64_t scramble(uint64_t value) {
  value = (value ^ (value >> 32)) * 0x9e3779b97f4a7c15;
  return value ^ (value >> 29);
}

}  // namespace heatsink
