#pragma once

#include "heatsink/routing/shards.h"

namespace heatsink::routing {

// A way to the shards other than their shared connections.
class Detour {
 public:
  virtual backend::Connection& connection(size_t shard) = 0;
  virtual net::OutputQueue& send(size_t shard, backend::Waiter& waiter) = 0;
  virtual size_t any_shard(size_t preferred) { return preferred; }
  virtual void fence(size_t shard) { connection(shard).fence(); }

 protected:
  ~Detour() = default;
};

// How one client's requests reach the shards. All routing goes through it, so a command is split
// and merged the same way on shared connections, on private ones and inside a transaction.
struct Path {
  const Shards& shards;
  resp::Lane lane;
  Detour* detour = nullptr;

  // Returns where to write the one request that `waiter` waits for.
  net::OutputQueue& send(size_t shard, backend::Waiter& waiter) const {
    return detour != nullptr ? detour->send(shard, waiter)
                             : shards[shard].connection(lane).send(waiter);
  }
  // The connection that send() leads to. What is sent on it directly runs first.
  backend::Connection& connection(size_t shard) const {
    return detour != nullptr ? detour->connection(shard) : shards[shard].connection(lane);
  }
  // Follows what was last sent to the shard with Connection::fence().
  void fence(size_t shard) const {
    detour != nullptr ? detour->fence(shard) : connection(shard).fence();
  }
  // The shard for a command that could run on any.
  size_t any_shard(size_t preferred) const {
    return detour != nullptr ? detour->any_shard(preferred) : preferred;
  }
  // The shard of a call whose keys are all on one.
  size_t shard_of(const command::Call& call) const {
    return call.key_count() > 0 ? shards.shard_of(call.key(0), lane.db)
                                : any_shard(shards.placement().home_of(lane.db));
  }
};

}  // namespace heatsink::routing
