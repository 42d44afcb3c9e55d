// The commands that are about the client's own connection, which no backend may see as they are.
#pragma once

#include "heatsink/proxy/dispatch.h"

namespace heatsink::proxy {

void auth(Client& client, const resp::Request& request);
void echo(Client& client, const resp::Request& request);
void ping(Client& client, const command::Call& call);
void quit(Client& client);
Outcome select(Client& client, const resp::Request& request);

}  // namespace heatsink::proxy
