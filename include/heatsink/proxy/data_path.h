#pragma once

#include "heatsink/proxy/client.h"

namespace heatsink::proxy {

// Answers a data command from the cache, or sends it to the shards of its keys.
void serve_data(Client& client, const command::Call& call);

}  // namespace heatsink::proxy
