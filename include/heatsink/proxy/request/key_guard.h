#pragma once

#include <bitset>
#include <memory>
#include <string_view>

#include "heatsink/base/hash.h"
#include "heatsink/base/pool.h"
#include "heatsink/hot/access.h"

namespace heatsink::proxy {

// Keeps one client's requests in order where servers redirect. A request waits if it shares a key
// with an earlier multi-key request from the same client, because a server may turn that one away
// and run this one first.
class KeyGuard {
 public:
  bool is_idle(const hot::Access& access) const {
    return !keys_ || keys_->last_sent < access.oldest_unanswered;
  }
  // Whether the request must wait until the client's earlier ones are answered.
  bool holds_back(const hot::Access& access);
  // The request is being sent, and can be overtaken.
  void note_sent(const hot::Access& access);

 private:
  static constexpr size_t kBits = 4000;
  struct Keys : Pooled {
    std::bitset<kBits> hashes;
    hot::Ticket last_sent = 0;
  };

  static size_t bit_of(std::string_view key) { return hash_bytes(key, 0) % kBits; }

  std::unique_ptr<Keys> keys_;
};

}  // namespace heatsink::proxy
