#pragma once

#include "heatsink/proxy/context.h"
#include "heatsink/routing/path.h"

namespace heatsink::proxy {

// Sends a command whose spec is_remote(), and that routing::refusal() lets pass, to the shards that
// its route calls for. The waiter gets the one reply that a single Redis would have given.
void send_remote(Context& context, const routing::Path& path, const command::Call& call,
                 backend::Waiter& waiter);

}  // namespace heatsink::proxy
