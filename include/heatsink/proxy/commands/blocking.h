#pragma once

#include "heatsink/command/call.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/client/clients.h"
#include "heatsink/routing/topology/topology.h"

// Commands that may take any time. Each runs on the client's private connections, with no timeout,
// and nothing behind it is looked at until it is answered.

namespace heatsink::proxy {

// Redis may pop a job for a blocked client as soon as it wakes, so at shutdown heatsink waits this
// long for a stalled Redis. Kubernetes kills a process 30 s after SIGTERM.
constexpr Seconds kLongestStallAtShutdown{25};

// Runs a data command that blocks, or an administrator's command.
void serve_blocking(Client& client, const command::Call& call);
// For any other command that is about to be sent, and may block. Returns the connections for it.
PrivateLinks& begin_blocking(Client& client);

// These two end the command that another client is blocked in.
void client_unblock(const Clients& clients, Client& client, const command::Call& call);
void reach_past_script(const routing::Topology& topology, Client& client,
                       const command::Call& call);

}  // namespace heatsink::proxy
