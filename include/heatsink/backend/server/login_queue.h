#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include "heatsink/backend/completion.h"
#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/peer.h"

namespace heatsink::backend {

// Tries clients' logins on one connection, so that they can't use up the server's.
//
// It sends one at a time: Redis 8 gives no reply at all to a wrong AUTH while it has other replies
// to send, so in a pipeline the next login's OK would be taken for this one's. Equal attempts that
// wait together are sent once, so a pool that connects all at once costs only a few round trips.
class LoginQueue {
 public:
  explicit LoginQueue(Peer& peer) : connection_(peer, resp::Lane(), Role::kProbe) {}

  // Only the first command of `request` may be an AUTH. `done` gets the reply to the last.
  void add(std::string request, uint32_t replies_to_skip, Completion done);
  Connection& connection() { return connection_; }

 private:
  using Attempts = std::map<std::pair<std::string, uint32_t>, CompletionQueue>;

  void send_next();
  void send_then_go_on(std::string_view request, uint32_t replies_to_skip, Completion done);

  Attempts waiting_;
  std::deque<Attempts::iterator> order_;
  bool is_sending_ = false;
  bool may_be_a_users_ = false;  // Whether the connection may be logged in as a user.
  // Declared last: its destructor answers completions, which use the other members.
  Connection connection_;
};

}  // namespace heatsink::backend
