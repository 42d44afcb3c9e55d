// The commands that are about the client's own connection, which no backend may see as they are.
#pragma once

#include "heatsink/proxy/client.h"

namespace heatsink::proxy {

Outcome auth(Client& client, const resp::Request& request);
Outcome hello(Client& client, const resp::Request& request);
Outcome select(Client& client, const resp::Request& request);
Outcome client_reply(Client& client, const resp::Request& request);
Outcome reset(Client& client, const resp::Request& request);
Outcome quit(Client& client);

}  // namespace heatsink::proxy
