#pragma once

#include "heatsink/command/call.h"
#include "heatsink/config/config.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/commands/backend_facts.h"
#include "heatsink/proxy/commands/logins.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/topology/topology.h"

// The commands that are about the client's own connection, which no backend may see as they are.

namespace heatsink::proxy {

void auth(Logins& logins, Client& client, const command::Call& call);
void hello(const config::Config& config, Logins& logins, BackendFacts& facts, Client& client,
           const command::Call& call);
bool selects_another_database(const Client& client, const command::Call& call);
void select_database(BackendFacts& facts, Client& client, const command::Call& call);
void reset(Client& client, const command::Call& call);
void quit(Client& client, const command::Call& call);
// For a line of an HTTP request, which a web page may have aimed at this port.
void refuse_http(Client& client, const command::Call& call);

void ping(const routing::Topology& topology, Client& client, const command::Call& call);
void write_pong(Client& client, const command::Call& call, resp::Writer& out);
void echo(Client& client, const command::Call& call, resp::Writer& out);
// deny_cluster() answers CLUSTER and ASKING. The other answers READONLY and READWRITE.
void deny_cluster(Client& client, const command::Call& call, resp::Writer& out);
void set_read_mode(const BackendFacts& facts, Client& client, const command::Call& call,
                   resp::Writer& out);

}  // namespace heatsink::proxy
