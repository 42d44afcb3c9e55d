#include "heatsink/routing/topology/key_hash.h"

#include <libhashkit-1.0/hashkit.h>
#include <zlib.h>

namespace heatsink::routing {
namespace {

// twemproxy keeps only the low 32 bits of the 64-bit FNV hashes, and those depend only on the low
// 32 bits of their constants.
struct Fnv {
  uint32_t basis;
  uint32_t prime;
};
constexpr Fnv kFnv64{0x84222325, 0x1b3};
constexpr Fnv kFnv32{0x811c9dc5, 0x01000193};

// Several hashes read a key as `char`, which is signed on x86 and unsigned on ARM. libhashkit's
// FNV and one_at_a_time follow the processor, so with those, instances on the two would send a
// non-ASCII key to different servers. That is why they are written here.
constexpr uint32_t sign_extended(char c) { return static_cast<uint32_t>(static_cast<int8_t>(c)); }

uint32_t fnv1(Fnv fnv, std::string_view key) {
  uint32_t hash = fnv.basis;
  for (const char c : key) hash = hash * fnv.prime ^ sign_extended(c);
  return hash;
}

uint32_t fnv1a(Fnv fnv, std::string_view key) {
  uint32_t hash = fnv.basis;
  const auto add = [&](std::string_view bytes) {
    for (const char c : bytes) hash = (hash ^ sign_extended(c)) * fnv.prime;
  };
  // The compiler unrolls a loop of a known length.
  for (; key.size() >= 8; key.remove_prefix(8)) add({key.data(), 8});
  add(key);
  return hash;
}

uint32_t one_at_a_time(std::string_view key) {
  uint32_t hash = 0;
  for (const char c : key) {
    hash = (hash + sign_extended(c)) * 1025;
    hash ^= hash >> 6;
  }
  hash *= 9;
  return (hash ^ hash >> 11) * 32769;
}

// CRC-16/XMODEM in a register of 32 bits, whose upper half twemproxy never clears.
uint32_t wide_crc16(std::string_view key) {
  uint32_t crc = 0;
  for (const char c : key) {
    uint32_t top = (crc >> 8 ^ static_cast<uint8_t>(c)) & 0xff;
    top ^= top >> 4;
    crc = crc << 8 ^ ((top << 12 ^ top << 5 ^ top) & 0xffff);
  }
  return crc;
}

// Paul Hsieh's SuperFastHash, starting from 0. Debian builds libhashkit without it.
uint32_t hsieh(std::string_view key) {
  const auto byte = [&key](size_t at) -> uint32_t { return static_cast<uint8_t>(key[at]); };
  const auto pair = [&byte](size_t at) { return byte(at) | byte(at + 1) << 8; };
  uint32_t hash = 0;
  const auto mix = [&hash](int left, int right, uint32_t input = 0) {
    hash ^= hash << left ^ input;
    hash += hash >> right;
  };
  for (; key.size() >= 4; key.remove_prefix(4)) {
    hash += pair(0);
    mix(16, 11, pair(2) << 11);
  }
  if (!key.empty()) hash += key.size() == 1 ? byte(0) : pair(0);
  if (key.size() == 1) mix(10, 1);
  if (key.size() == 2) mix(11, 17);
  if (key.size() == 3) mix(16, 11, sign_extended(key[2]) << 18);
  mix(3, 5);
  mix(4, 17);
  mix(25, 6);
  return hash;
}

}  // namespace

uint32_t fnv1a_64(std::string_view key) { return key.empty() ? 0 : fnv1a(kFnv64, key); }

uint32_t key_hash(config::Hash hash, std::string_view key) {
  if (key.empty()) return 0;
  using enum config::Hash;
  switch (hash) {
    case kFnv1a64: break;
    case kFnv164: return fnv1(kFnv64, key);
    case kFnv1a32: return fnv1a(kFnv32, key);
    case kFnv132: return fnv1(kFnv32, key);
    case kOneAtATime: return one_at_a_time(key);
    case kCrc16: return wide_crc16(key);
    case kHsieh: return hsieh(key);
    case kCrc32: return libhashkit_crc32(key.data(), key.size());
    case kJenkins: return libhashkit_jenkins(key.data(), key.size());
    case kMurmur: return libhashkit_murmur(key.data(), key.size());
    case kMd5: return libhashkit_md5(key.data(), key.size());  // OpenSSL's would allocate.
    case kCrc32a: return crc32_z(0, reinterpret_cast<const Bytef*>(key.data()), key.size());
  }
  return fnv1a_64(key);
}

}  // namespace heatsink::routing
