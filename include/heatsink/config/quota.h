#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "heatsink/command/call.h"
#include "heatsink/net/network.h"

namespace heatsink::config {

// A limit on the sum of the requests that it selects. A field that is left unset selects
// everything.
struct Quota {
  bool operator==(const Quota&) const = default;
  // `from` is empty if the sender's address isn't known.
  bool selects_sender(std::string_view name, std::string_view its_user,
                      const std::optional<net::Endpoint>& from) const;
  // These two ignore who sent the request. `selected` are the databases that the request's
  // transaction has selected.
  bool selects(const command::Spec& spec) const;
  bool selects(const command::Call& call, int in_db, const std::set<int>& selected = {}) const;

  std::optional<std::string> client;  // A pattern. A client without a name has the name "".
  std::optional<std::string> user;
  std::optional<net::Network> host;
  std::optional<std::string> match;
  std::optional<int> db;
  std::vector<std::string> commands;  // As specs name them. A container stands for its subcommands.
  int64_t limit_qps = 0;
};

}  // namespace heatsink::config
