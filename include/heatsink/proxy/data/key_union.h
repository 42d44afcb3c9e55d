#pragma once

#include <span>
#include <string_view>

#include "heatsink/base/pool.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/command/call.h"
#include "heatsink/resp/owned_request.h"
#include "heatsink/resp/reply.h"

namespace heatsink::proxy {

// The keys of several MGETs, to be read by one. That one is atomic, so each of them still gets
// values that were all there at one moment.
class KeyUnion {
 public:
  using Positions = PoolVector<uint32_t>;

  // Adds the call's keys, and returns where its values will be in the reply. Only `hot_keys`, which
  // are ascending positions in the call, are searched for among the keys that are here already.
  Positions add(const command::Call& call, std::span<const uint32_t> hot_keys);
  size_t size() const { return keys_.size(); }
  resp::OwnedRequest request() const;

  // Picks one MGET's reply out of the reply to request(). Every call must pass the same reply.
  SharedBytes pick(const resp::Reply& reply, const Positions& positions, size_t max_bytes);

 private:
  PoolVector<SharedBytes> keys_;
  Positions hot_;
  PoolVector<std::string_view> values_;
};

}  // namespace heatsink::proxy
