// Commands that may take any time. Each runs on connections that are the client's own, with no
// timeout, and nothing behind it is looked at until it is answered.
#pragma once

#include "heatsink/proxy/client.h"

namespace heatsink::proxy {

// A data command that blocks, or an administrator's.
Outcome serve_blocking(Client& client, const command::Call& call);

Outcome wait_for_replicas(Client& client, const resp::Request& request);

// These end what another client waits for.
Outcome client_unblock(Client& client, const resp::Request& request);
Outcome send_past_script(Client& client, const resp::Request& request);

}  // namespace heatsink::proxy
