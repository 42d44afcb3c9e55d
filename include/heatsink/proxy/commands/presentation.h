// What heatsink says of itself to clients that expect a cluster or a sentinel: see present_as.
#pragma once

#include "heatsink/proxy/client/client.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/writer.h"

namespace heatsink::proxy {

// Marks a client of sentinel_listen or replica_listen, which takes heatsink for that kind of
// server.
struct AtSidePort final : Feature {
  AtSidePort() : Feature(kSeesEveryCommand) {}
};

// Where the client is to find heatsink's main port. It has no port if there is none to name.
net::Address announced_address(const config::Config& config, const Client& client);

void answer_as_cluster(const config::Config& config, Client& client, const command::Call& call,
                       resp::Writer& out);
void answer_as_sentinel(const config::Config& config, Client& client, const command::Call& call,
                        resp::Writer& out);

// These two edit the text of a standalone server's INFO: to fit present_as, and to be a replica's.
void present_info(const config::Config& config, std::string& text);
void present_info_as_replica(std::string& text);

}  // namespace heatsink::proxy
