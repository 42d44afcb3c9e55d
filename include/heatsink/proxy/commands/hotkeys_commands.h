#pragma once

#include <optional>

#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/fleet/member.h"
#include "heatsink/hot/hot_cache.h"
#include "heatsink/net/loop.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/resp/writer.h"

namespace heatsink::proxy {

void hotkeys_get(hot::HotCache& cache, net::Loop& loop, Client& client, const command::Call& call,
                 resp::Writer& out);
void hotkeys_evict(hot::HotCache& cache, std::optional<fleet::Member>& fleet, Client& client,
                   const command::Call& call, resp::Writer& out);

// Returns which HOTKEYS the client means. Redis 8.6 has one of its own, and a client that has
// started that one means Redis's by HOTKEYS GET. Call this with each subcommand of HOTKEYS that
// could reach Redis.
const command::Spec& choose_hotkeys(Client& client, const command::Spec& spec);

}  // namespace heatsink::proxy
