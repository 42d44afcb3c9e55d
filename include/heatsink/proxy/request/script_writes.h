#pragma once

#include <optional>

#include "heatsink/base/pool.h"
#include "heatsink/hot/access.h"
#include "heatsink/proxy/request/backends.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::proxy {

// A script may write keys that it doesn't declare, and only Redis's invalidations say which. Until
// those have arrived, this keeps the script's own client from replies that were cached before it.
class ScriptWrites {
 public:
  bool empty() const { return scripts_.empty(); }
  // The request with this ticket runs a script on this shard.
  void note(routing::ShardId shard, hot::Ticket ticket);
  // Sets the access's `not_before` and `may_catch_up`.
  void restrict(hot::Access& access, const Backends& backends);
  // Forgets an answered script that restricts the access, and returns its shard. The client must
  // then wait until Backends::catch_up() has finished there.
  std::optional<routing::ShardId> take_answered(const hot::Access& access,
                                                const Backends& backends);

 private:
  struct Script {
    routing::ShardId shard;
    hot::Ticket ticket;
    bool answered = false;
  };

  PoolVector<Script> scripts_;  // The last on each shard.
};

}  // namespace heatsink::proxy
