#pragma once

#include "heatsink/proxy/client.h"

namespace heatsink::proxy {

// Answers a command for the backends from the cache, or sends it on.
Outcome serve_data(Client& client, const command::Call& call);

// The request in hand, as the cache sees it.
hot::Access access_of(Client& client, const command::Call& call);
// Call it before a write is sent, and HotCache::end_write() once it is answered.
void begin_write(Client& client, const hot::Access& access, hot::WrittenKeys& keys);

}  // namespace heatsink::proxy
