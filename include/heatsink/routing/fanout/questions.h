#pragma once

#include <cstdint>
#include <string>

#include "heatsink/resp/lane.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/topology/topology.h"

// Requests that go on the control connections, and so don't queue behind clients' requests.
namespace heatsink::routing {

struct Question {
  std::string request;
  uint32_t replies_to_skip = 0;      // If the request is several commands.
  std::string closing_request = {};  // Sent behind the request. Its reply is ignored.
};

// Puts a question of our own to every shard. `done` gets the first reply that a server gives, so
// shards that are down cost nothing; if none gives one, it gets the last failure.
void ask_any(const Topology& topology, const Question& question, backend::Completion done);

// For SCRIPT KILL, FUNCTION KILL and FUNCTION STATS, which are about the script that is running.
void send_past_script(const Topology& topology, const resp::Lane& lane,
                      const resp::Request& request, backend::Completion done);

}  // namespace heatsink::routing
