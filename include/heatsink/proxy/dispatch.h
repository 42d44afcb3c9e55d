// A request's path:
//
//   Client::on_input -> dispatch -> serve_data -> HotCache::look_up -- hit --> ReplyQueue
//                          |                           | miss                     ^
//                          v                           v                          |
//                  connection commands         routing::forward -> Connection -> ReplySlot
#pragma once

#include "heatsink/proxy/client.h"

namespace heatsink::proxy {

enum class Outcome : uint8_t {
  kTaken,         // It has its reply, or a slot for it.
  kAfterReplies,  // Untouched: offer it again once the client's earlier requests are answered.
};

// `request` has at least one argument.
Outcome dispatch(Client& client, const resp::Request& request);

}  // namespace heatsink::proxy
