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

  // Returns where the call's values will be. Only `hot_keys`, which are positions in the call and
  // in order, are worth a search among those that are here already.
  Positions add(const command::Call& call, std::span<const uint32_t> hot_keys);
  size_t size() const { return keys_.size(); }
  resp::OwnedRequest request() const;

  // One MGET's reply, given that to request(), which must be the same at each call.
  SharedBytes pick(const resp::Reply& reply, const Positions& positions, size_t max_bytes);

 private:
  PoolVector<SharedBytes> keys_;
  Positions hot_;
  PoolVector<std::string_view> values_;
};

}  // namespace heatsink::proxy
