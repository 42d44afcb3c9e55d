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

// Hashes keys so that no client can choose keys that share a slot in a table. Each process has its
// own seed, so processes name a key to each other by its *common* hash.
class KeyHasher {
 public:
  explicit KeyHasher(uint64_t seed) : seed_(seed) {}

  uint64_t of(std::string_view key) const { return from_common(hash_bytes(key, 0)); }
  uint64_t from_common(uint64_t hash) const { return scramble(hash ^ seed_); }
  // It undoes scramble().
  uint64_t to_common(uint64_t hash) const {
    hash = (hash ^ (hash >> 29) ^ (hash >> 58)) * 0xf1de83e19937733d;
    return hash ^ (hash >> 32) ^ seed_;
  }

 private:
  uint64_t seed_;
};

}  // namespace heatsink
