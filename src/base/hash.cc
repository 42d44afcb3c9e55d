#include "heatsink/base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <random>

namespace heatsink {

uint64_t hash_bytes(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace heatsink
