// A request's path:
//
//   Client::on_input -> dispatch -> serve_data -> HotCache::look_up -- hit --> ReplyQueue
//                          |                           | miss                     ^
//                          v                           v                          |
//          local commands, transactions,          send_remote -> Connection -> ReplySlot
//          subscriptions, tracking
#pragma once

#include "heatsink/proxy/client.h"

namespace heatsink::proxy {

// `request` has at least one argument.
Outcome dispatch(Client& client, const resp::Request& request);

}  // namespace heatsink::proxy
