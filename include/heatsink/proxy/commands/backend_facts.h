#pragma once

#include <array>
#include <string>
#include <string_view>

#include "heatsink/proxy/client/client.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// What only a backend can say, and heatsink needs for replies that it gives by itself. Redis's
// versions and Valkey differ, and version numbers don't say how. So the first time that a fact is
// needed, a backend is sent a harmless request whose reply shows it.
class BackendFacts {
 public:
  enum Fact : uint8_t {
    kHello,           // The reply to HELLO.
    kUnknownCommand,  // The reply to an unknown command with no arguments.
    kNestedMulti,     // The reply to MULTI inside MULTI.
    kReadWrite,       // The reply to READWRITE.
    kEmptyExec,       // The reply to an empty transaction, which shows that the ACL allows one.
    kFactCount,
  };

  explicit BackendFacts(const routing::Topology& topology) : topology_(topology) {}

  // Calls `then` with the fact or, if it can't be had, with an error. Unless the fact is known, the
  // client's request is deferred meanwhile.
  void with(Fact fact, Client& client, const resp::Request& request, Client::AfterAnswer then);
  // Empty if no backend has said. The wording is then Redis 7.0's.
  std::string_view known(Fact fact) const { return replies_[fact]; }
  // Calls `then` with Redis's error if it has no such database, and otherwise with OK.
  void check_database(Client& client, const resp::Request& select, Client::AfterAnswer then);

  // A backend may have been replaced by another version.
  void forget();
  void forget_databases() { highest_known_db_ = 0; }

 private:
  const routing::Topology& topology_;
  std::array<std::string, kFactCount> replies_;
  std::array<std::string, kFactCount> forgotten_;  // The old facts, used while no backend answers.
  int64_t highest_known_db_ = 0;
};

}  // namespace heatsink::proxy
