#pragma once

#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// Takes the client's transaction and makes it one request, which also ends the client's watch.
// `may_split` lets it go as one block from MULTI to EXEC for each shard.
void execute(routing::Topology& topology, DataPath& data, Client& client, const resp::Request& exec,
             bool may_split);

}  // namespace heatsink::proxy
