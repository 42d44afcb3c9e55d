#pragma once

#include <deque>
#include <memory>

#include "heatsink/proxy/client/clients.h"

namespace heatsink::proxy {

// Redis stops a connection while a module's thread works on one of its commands. So such a command
// takes private connections, and the rest of its client's pipeline follows it there. Only so many
// clients have those at once, or a burst could use up Redis's maxclients. The others wait in turn.
class ThreadedCommands {
 public:
  explicit ThreadedCommands(const Clients& clients);
  ThreadedCommands(const ThreadedCommands&) = delete;
  ThreadedCommands& operator=(const ThreadedCommands&) = delete;
  ~ThreadedCommands() = default;

  // Nothing may be in flight on shared connections.
  void serve(Client& client, const command::Call& call);

 private:
  class Seat;
  void wake_next();

  const Clients& clients_;
  size_t seats_taken_ = 0;
  std::deque<uint64_t> waiting_;
};

}  // namespace heatsink::proxy
