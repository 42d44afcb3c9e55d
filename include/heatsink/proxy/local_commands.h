#pragma once

#include "heatsink/proxy/client.h"
#include "heatsink/resp/writer.h"

namespace heatsink::proxy {

// Runs a command whose spec is_local(), and writes its one reply.
void run_local(Client& client, const command::Call& call, resp::Writer& out);
Outcome serve_local(Client& client, const command::Call& call);

// Returns an error reply, or nothing.
std::string_view set_client_name(Client& client, std::string_view name);

}  // namespace heatsink::proxy
