#pragma once

#include "heatsink/proxy/client.h"

namespace heatsink::proxy {

// Ends a client that holds too much, or, if all together do, the one that holds most.
void enforce_limits(Client& client);

// The scanner has refused the client's input. Says why, and closes it.
void refuse_input(Client& client, const resp::ScanSpace& space);

}  // namespace heatsink::proxy
