#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "heatsink/net/fd.h"
#include "simulation/fake_redis.h"

namespace heatsink::simulation {

struct Command {
  std::vector<std::string> words;
  size_t number;  // Commands with one number are the same to a client.
};

struct Request {
  Command command;
  std::vector<Command> queued = {};  // If it is EXEC.
  resp::Lane lane;
  Time asked = {};
  uint64_t step = 0;           // In which it was asked.
  Versions acknowledged = {};  // The writes that any client had been told of by then.
  Versions promised = {};      // Those, and the ones that Redis had told heatsink of.
  Versions in_redis = {};
  uint64_t stale_replies = 0;  // That heatsink had given by then.
  bool passes_cache_by = false;
};

// The far end of a real Client's socket. Simulation makes its requests and checks its replies.
struct Peer {
  net::Fd socket;
  resp::Lane lane;  // That of its next request.
  std::string input = {};
  std::deque<Request> pending = {};

  Versions at_least{};  // From what it has seen or written.
  std::map<size_t, Versions> last_seen = {};
  Versions last_read{};
};

}  // namespace heatsink::simulation
