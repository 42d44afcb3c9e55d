#pragma once

#include <memory>
#include <string>
#include <vector>

#include "heatsink/report/load.h"

namespace heatsink::report {

// A sender, or a prefix of keys. Each text is printable. It never changes, so threads can share it.
struct Party {
  bool operator==(const Party&) const = default;
  const std::string& sender_name() const { return client.empty() ? host : client; }

  std::string client;  // Empty for the clients of a host that have no name.
  std::string user;
  std::string host;
  bool is_prefix = false;
  std::string prefix = {};  // Empty for the keys that have none.
  int db = 0;
};

// What one sender or prefix asks of the shards in each second.
struct PartyRow {
  struct OnShard {
    std::string backend;
    Load load;
  };
  // One sender's requests with one command, on one prefix.
  struct Activity {
    std::shared_ptr<const Party> sender;
    std::shared_ptr<const Party> prefix;  // Null if the command names no key.
    std::string command;
    Load load;
  };

  uint64_t id = 0;  // The same in every instance.
  std::shared_ptr<const Party> party;
  bool is_on_several_hosts = false;
  Load load;
  std::vector<OnShard> shards;       // The costliest first.
  std::vector<Activity> activities;  // The costliest first. A fleet doesn't pool them.
  uint32_t members = 0;              // For a fleet's sum: how many members it covers.
};
using PartyRows = std::vector<PartyRow>;

// Keeps the `most` senders, and as many prefixes, that have the largest share of the requests, the
// bytes or Redis's time. Puts those that take the most time first, and each one's shards likewise.
void keep_heaviest(PartyRows& rows, size_t most);

}  // namespace heatsink::report
