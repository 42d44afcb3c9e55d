// Commands that see all the shards' keys as one keyspace.
#pragma once

#include "heatsink/command/call.h"
#include "heatsink/routing/fanout/path.h"

namespace heatsink::routing {

// Walks the shards in turn. The client's cursor is the shard's cursor times the number of shards,
// plus the shard's position.
void scan(const Path& path, const command::Call& call, backend::Completion done);

void random_key(const Path& path, const command::Call& call, backend::Completion done);

}  // namespace heatsink::routing
