#pragma once

#include "heatsink/proxy/client.h"

namespace heatsink::proxy {

// Whether an MGET's keys may be answered one by one, some from the cache and some from Redis.
// Keys that all share a hash tag were put together on purpose, and stay so.
bool may_go_key_by_key(const Context& context, const command::Call& call);

// Each hot key is looked up as an MGET of its own; the rest go to Redis together.
Outcome serve_key_by_key(Client& client, const hot::Access& access);

}  // namespace heatsink::proxy
