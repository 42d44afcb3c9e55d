#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "heatsink/net/address.h"

namespace heatsink::routing {

// A cluster as one of its nodes describes it.
struct ClusterView {
  struct Node {
    net::Address address;  // The address to connect to.
    std::string ip;
    std::string hostname;
    bool master = false;
    bool failed = false;
    std::vector<std::pair<size_t, size_t>> slots;  // Ranges, with both ends.
    std::string id;
    std::string master_id;  // For a replica: its master's id.

    // Whether it may hold keys. One with no slots may be importing its first.
    bool holds_keys() const { return master && (!failed || !slots.empty()); }
  };

  // From the text of CLUSTER NODES, and the reply to CLUSTER SLOTS, which alone shows whether
  // clients are meant to use host names. A lone node doesn't know its own address: `asked` has it.
  static ClusterView parse(std::string_view nodes, std::string_view slots,
                           const net::Address& asked);

  struct Match {
    const Node* node = nullptr;
    bool is_ambiguous = false;  // No host was given, and other nodes have that port too.
  };

  // Finds the node that a MOVED or ASK from `sender` names, as "host:port" or ":port". Only known
  // nodes match: a script can forge such a reply, and must not lead heatsink elsewhere.
  Match find(std::string_view endpoint, const net::Address& sender) const;
  bool has_slots() const;

  std::vector<Node> nodes;  // By address, so that every instance numbers the shards alike.
  int64_t epoch = 0;        // The highest epoch of any node.
};

}  // namespace heatsink::routing
