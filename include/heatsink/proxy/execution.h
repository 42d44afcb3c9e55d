#pragma once

#include "heatsink/proxy/transaction.h"

namespace heatsink::proxy {

// Sends a transaction, as one block from MULTI to EXEC for each shard that it concerns, and makes a
// slot for its reply. If it can't run, nothing is sent and the result is the error to give instead.
std::string_view execute(Client& client, std::unique_ptr<Transaction> transaction);

}  // namespace heatsink::proxy
