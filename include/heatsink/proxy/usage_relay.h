#pragma once

#include "heatsink/hot/hot_command.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// A hit never reaches Redis, so a server that evicts by use would take the hottest keys for the
// coldest. Once a second, this tells such a server of a cached command's `requests`, with TOUCH.
void relay_usage(const routing::Topology& topology, const hot::HotCommand& command,
                 uint64_t requests);

}  // namespace heatsink::proxy
