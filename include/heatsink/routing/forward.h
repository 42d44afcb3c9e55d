#pragma once

#include "heatsink/routing/gather.h"
#include "heatsink/routing/path.h"

namespace heatsink::routing {

// Why the shards, as they are, can't run the call: an error reply, or nothing if they can.
std::string_view refusal(const Shards& shards, const command::Call& call, int db);

// Sends the call to the shard of its keys, or one part to each of several.
void forward(const Path& path, const command::Call& call, backend::Waiter& waiter);

// Sends the same request to every shard.
template <typename Merge>
void broadcast(const Path& path, std::string_view request, backend::Waiter& waiter, Merge merge,
               Tolerate tolerate = Tolerate::kNothing) {
  Gather& replies = gather(path.shards.size(), waiter, std::move(merge), tolerate);
  for (size_t shard = 0; shard < path.shards.size(); ++shard) {
    path.send(shard, replies.part(shard)).append(request);
  }
}

// Sends a question of our own to every shard. The waiter gets the first reply that a server gives,
// so shards that are down cost nothing; if none gives one, it gets the last failure.
void ask_any(const Shards& shards, std::string_view request, backend::Waiter& waiter,
             size_t replies_to_skip = 0);

}  // namespace heatsink::routing
