#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace heatsink {

uint64_t hash_bytes(std::string_view bytes, uint64_t seed);

uint64_t random_seed();

// A hash of a key and its database that is the same in every process.
inline uint64_t id_of_key(std::string_view key, int db) {
  return hash_bytes(key, static_cast<uint64_t>(db));
}

// Spreads every bit of `value` over the result, one to one.
constexpr uint64_t scramble(uint64_t value) {
  value = (value ^ (value >> 32)) * 0x9e3779b97f4a7c15;
  return value ^ (value >> 29);
}

// Hashes keys so that no client can choose keys that share a slot in a table. Each process has its
// own seed, so processes name a key to each other by its *common* hash.
class KeyHasher {
 public:
  explicit KeyHasher(uint64_t seed) : factor_(scramble(seed) | 1), inverse_(factor_) {
    // Newton's method: each step doubles the bits that are right.
    for (int step = 0; step < 5; ++step) inverse_ *= 2 - factor_ * inverse_;
  }

  uint64_t of(std::string_view key) const { return from_common(hash_bytes(key, 0)); }
  // Tables use the lowest bits, and a product's highest depend most on the secret factor.
  uint64_t from_common(uint64_t hash) const { return std::rotl(hash * factor_, 20); }
  uint64_t to_common(uint64_t hash) const { return std::rotr(hash, 20) * inverse_; }

 private:
  uint64_t factor_;
  uint64_t inverse_;
};

}  // namespace heatsink
