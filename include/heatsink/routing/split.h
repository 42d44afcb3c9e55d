#pragma once

#include "heatsink/routing/path.h"

namespace heatsink::routing {

// Sends a command whose spec splits() as one request per shard, and merges their replies.
void send_split(const Path& path, const command::Call& call, backend::Waiter& waiter);

}  // namespace heatsink::routing
