#pragma once

#include "heatsink/routing/shards.h"

namespace heatsink::routing {

constexpr std::string_view kCrossShardError =
    "-CROSSSLOT Keys in request don't hash to the same shard; give them a common hash tag, as in "
    "{user1}:a and {user1}:b\r\n";

// Whether forward() can take the call: it splits, or its keys are on one shard.
inline bool can_forward(const Shards& shards, const command::Call& call) {
  const bool one_key =
      call.spec().keys.kind == command::KeySpec::Kind::kRange && call.key_count() == 1;
  return one_key || call.spec().splits() || shards.shard_of(call).has_value();
}

// Sends the call to the shard of its keys, or one part to each of several.
void forward(const Shards& shards, const command::Call& call, resp::Lane lane,
             backend::Waiter& waiter);

// Sends a question of our own to every shard. The waiter gets the first reply that a server gives,
// so shards that are down cost nothing; if none gives one, it gets the last failure.
void ask_any(const Shards& shards, std::string_view request, backend::Waiter& waiter);

}  // namespace heatsink::routing
