#pragma once

#include "heatsink/proxy/client/client.h"

namespace heatsink::proxy {

// WAIT and WAITAOF.
//
// Redis counts only up to the last thing that the asking connection itself has had replicated, and
// the client's writes went on a shared one. So on each shard the client's private connection first
// writes a *mark*, which comes behind all of them. The command is sent only once that has worked.
void wait_for_replicas(routing::Topology& topology, const DataPath& data, Client& client,
                       const command::Call& call);

}  // namespace heatsink::proxy
