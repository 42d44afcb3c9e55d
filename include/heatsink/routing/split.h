#pragma once

#include "heatsink/routing/gather.h"
#include "heatsink/routing/path.h"

namespace heatsink::routing {

// For each key, which part of a request it went with.
using PartNumbers = PoolVector<uint32_t>;

// Puts the values in the parts' replies back in the order of their keys.
Gather& gather_values(size_t part_count, backend::Waiter& waiter, PartNumbers part_of_key);

// Sends a command whose spec splits() as one request per place, and merges their replies.
void send_split(const Path& path, const command::Call& call, backend::Waiter& waiter);

}  // namespace heatsink::routing
