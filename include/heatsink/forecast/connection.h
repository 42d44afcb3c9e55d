#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>

#include "heatsink/base/time.h"
#include "heatsink/net/address.h"
#include "heatsink/resp/lane.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::forecast {

// Tells whether the keys of a transaction, a script or a command are all on one shard.
struct KeySpread {
  std::optional<routing::Place> place;
  bool is_apart = false;
  std::set<std::string> patterns = {};  // Patterns that together match all the keys.
};

// What the capture has shown of one client of Redis. MONITOR doesn't tell clients on a Unix socket
// apart.
struct Connection {
  struct Read {
    uint64_t key_id = 0;
    Time at;
    uint32_t count = 0;
  };
  struct Transaction {
    KeySpread keys;
    std::string commands = "MULTI";
    bool needs_all_shards = false;
  };

  uint64_t id = 0;
  std::string host;
  std::optional<net::Endpoint> endpoint;
  std::string name;  // Empty unless the capture shows it being set.
  resp::Lane lane;
  bool is_tracking = false;
  std::optional<KeySpread> watched;
  std::optional<Transaction> transaction;
  std::array<Read, 4> reads{};  // Its latest reads.
  Time last_seen;
  // A pipeline's first line looks like a lone request, so it takes two of those to tell.
  uint64_t lines_since_pipeline = 0;
};

}  // namespace heatsink::forecast
