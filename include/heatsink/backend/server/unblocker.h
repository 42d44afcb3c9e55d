#pragma once

#include <map>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/net/loop.h"

namespace heatsink::backend {

// Ends blocking commands whose clients are still there, without losing a job.
//
// Closing the connection would not do: Redis may pop an element for it just before it notices, and
// then drops the reply. So Redis is asked to end the wait, with CLIENT UNBLOCK. Exactly one of two
// replies follows: the command's own, which is delivered, or word that it has taken nothing.
class Unblocker {
 public:
  explicit Unblocker(Connection& control);

  // Adds a connection, unless it is here already. It leaves by itself once it owes no reply. A
  // server that isn't answering is waited for up to `longest_stall`, if that is longer than usual.
  void add(Connection& link, Duration longest_stall);
  void remove(Connection& link) { links_.erase(&link); }

 private:
  struct Attempts {
    Time first;
    Time next;
    Duration longest_stall;
  };

  void step();

  Connection& control_;
  std::map<Connection*, Attempts> links_;
  // Shared with the completions, which may outlast this: how many are out, and how the last ended.
  struct Answers {
    size_t awaited = 0;
    bool was_stalled = false;
  };
  std::shared_ptr<Answers> answers_ = std::make_shared<Answers>();
  net::Event timer_;
};

}  // namespace heatsink::backend
