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

// What the keys of a transaction, a script or a command have been so far.
struct KeySpread {
  std::optional<routing::Place> place;
  bool is_apart = false;
  std::set<std::string> patterns = {};  // That together match them all.
};

// What a capture has shown of one of Redis's clients. All those on a Unix socket look alike.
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
  std::array<Read, 4> reads{};  // Of the keys that it read last.
  Time last_seen;
};

}  // namespace heatsink::forecast
