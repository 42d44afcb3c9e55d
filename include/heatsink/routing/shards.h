#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "heatsink/backend/server.h"
#include "heatsink/command/call.h"
#include "heatsink/routing/ketama.h"

namespace heatsink::routing {

// The servers in use, and the ring that places keys on them.
class Shards {
 public:
  Shards(net::Loop& loop, const config::Config& config, std::function<void()> on_disconnect);

  // Returns whether any key is now reached over other connections than before. Throws Error, and
  // changes nothing, if keys would move and allow_rehash isn't set.
  bool reconfigure(const config::Config& config);

  size_t size() const { return servers_.size(); }
  backend::Server& operator[](size_t shard) const { return *servers_[shard]; }
  size_t shard_of(std::string_view key) const { return ring_.shard_of(key); }
  // The shard that has all the call's keys, if one does. With no keys, the first.
  std::optional<size_t> shard_of(const command::Call& call) const;

  // Closes what is no longer needed. Not to be called from a reply.
  void sweep();

 private:
  bool adopt_servers(const config::Config& config);

  net::Loop& loop_;
  std::function<void()> on_disconnect_;
  Ketama ring_;
  std::vector<std::unique_ptr<backend::Server>> servers_;
  std::vector<std::unique_ptr<backend::Server>> retired_;  // Until they have answered.
};

}  // namespace heatsink::routing
