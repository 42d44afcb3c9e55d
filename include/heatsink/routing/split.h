#pragma once

#include "heatsink/routing/shards.h"

namespace heatsink::routing {

// Sends a command whose spec splits() as one request per shard, and merges their replies.
void send_split(const Shards& shards, const command::Call& call, resp::Lane lane,
                backend::Waiter& waiter);

}  // namespace heatsink::routing
