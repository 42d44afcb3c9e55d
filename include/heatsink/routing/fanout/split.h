#pragma once

#include <cstdint>

#include "heatsink/base/pool.h"
#include "heatsink/command/call.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/path.h"

namespace heatsink::routing {

// For each key, which part of a request it went with.
using PartNumbers = PoolVector<uint32_t>;

// Puts the values in the parts' replies back in the order of their keys. One reply from the cache
// can stand for many parts, so the whole may be far larger than what is held of it.
Gather gather_values(backend::Completion done, PartNumbers part_of_key,
                     size_t max_bytes = SIZE_MAX);

// Sends a command whose spec splits() as one request per place, and merges their replies.
void send_split(const Path& path, const command::Call& call, backend::Completion done);

}  // namespace heatsink::routing
