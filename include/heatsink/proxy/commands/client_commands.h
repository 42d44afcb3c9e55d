#pragma once

#include <string_view>

#include "heatsink/command/call.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/resp/writer.h"

// The subcommands of CLIENT that concern only the client that sends them.

namespace heatsink::proxy {

void client_id(Client& client, const command::Call& call, resp::Writer& out);
void client_getname(Client& client, const command::Call& call, resp::Writer& out);
void client_setname(Client& client, const command::Call& call, resp::Writer& out);
void client_setinfo(Client& client, const command::Call& call, resp::Writer& out);
void client_reply(Client& client, const command::Call& call);
// Whether the command in hand follows CLIENT REPLY SKIP.
bool is_reply_skipped(Client& client);
// Nothing may be in flight.
void client_no_touch(Client& client, const command::Call& call, resp::Writer& out);
// A subcommand that switches a property of the connection to Redis ON or OFF. It is accepted, and
// has no effect.
void client_hint(Client& client, const command::Call& call, resp::Writer& out);

// Returns an error reply, or nothing.
std::string_view set_client_name(Client& client, std::string_view name);

}  // namespace heatsink::proxy
