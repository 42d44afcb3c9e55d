// What instances tell each other through a server. docs/leases.md describes the protocol.
//
// A message is its type's letter, the sender, a number and then its keys. Each of those after the
// letter is a little-endian u64, and a key is its XXH3 hash: a collision only causes a needless
// notice. Leases and notices are numbered by their sender.
//
// Every instance subscribes to `__heatsink__:leases:present`, to be counted. A newcomer publishes
// there only if some instance isn't on the shard channel for messages, `__heatsink__:leases:1:all`.
// Answers go to `__heatsink__:leases:1:to:` followed by the member's number. In a cluster, the last
// two end in the hash tag of one of the node's slots.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "heatsink/base/pool.h"

namespace heatsink::lease {

// Names an instance at one server, for as long as its connection there lasts.
using Member = uint64_t;
using KeyHashes = PoolVector<uint64_t>;

constexpr size_t kMostKeysInAMessage = 4096;

struct Message {
  enum class Type : char {
    kJoin = 'J',     // The sender is new, and knows of no lease. So all leases end.
    kLease = 'L',    // The sender wants to cache these keys.
    kRelease = 'R',  // The sender no longer caches these keys.
    kQuit = 'Q',     // The sender no longer caches any key.
    kWrite = 'W',    // The sender is about to write these keys.
    kDone = 'D',     // The sender's writes of these keys have been answered.
    kEvict = 'E',    // The member that `number` names has been silent, so its leases end.
    // These two are sent to one member, and repeat the number of what they answer.
    kLeaseHeard = 'l',
    kWriteHeard = 'w',
  };

  bool is_answer() const { return type == Type::kLeaseHeard || type == Type::kWriteHeard; }
  bool operator==(const Message&) const = default;

  Type type;
  uint64_t number = 0;
  KeyHashes keys = {};
  Member from = 0;
};

// The message must name at most kMostKeysInAMessage keys.
std::string encode(const Message& message);
// Nothing if it is malformed or too large.
std::optional<Message> decode(std::string_view bytes);

}  // namespace heatsink::lease
