// CLIENT INFO, LIST and KILL. They are about heatsink's own clients, not the backends'.
#pragma once

#include "heatsink/proxy/client.h"
#include "heatsink/resp/writer.h"

namespace heatsink::proxy {

// One line, with Redis's fields.
std::string describe_client(Client& client);

void client_list(Client& client, command::Args args, resp::Writer& out);
void client_kill(Client& client, command::Args args, resp::Writer& out);

}  // namespace heatsink::proxy
