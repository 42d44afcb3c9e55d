#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "heatsink/backend/connection/connection.h"

namespace heatsink::routing {

// Makes the shards' script caches behave as one. It remembers each script that passes, and loads it
// on a connection just ahead of the first EVALSHA there. So a script works on a shard that never
// saw it, was down at the time, or has restarted.
class ScriptCache {
 public:
  // Remembers the script, and returns whether it is new.
  bool remember(std::string_view body);
  void forget(std::string_view body);
  // If the script is remembered, makes sure that it is there for what is next sent on `connection`.
  void preload(backend::Connection& connection, std::string_view sha_text);
  // Forgets all scripts, and returns their bodies, the longest unused first.
  std::vector<std::string> clear();

  // How many scripts were pushed out. Using one again may give NOSCRIPT, which clients expect.
  uint64_t dropped() const { return dropped_; }

 private:
  using Sha = std::array<uint8_t, 20>;
  struct Script {
    Sha sha;
    uint64_t number;  // Never used again, so that connections can remember it.
    std::string load_request;
    size_t body_size;

    std::string_view body() const {
      return {load_request.data() + load_request.size() - 2 - body_size, body_size};
    }
  };

  void erase(std::list<Script>::iterator script);

  std::list<Script> by_last_use_;
  std::map<Sha, std::list<Script>::iterator> by_sha_;
  std::unordered_map<std::string_view, std::list<Script>::iterator>
      by_body_;  // Spares EVAL a SHA-1.
  size_t bytes_ = 0;
  uint64_t last_number_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace heatsink::routing
