// The slow lane: a Window for each shard and each replica. window.h says how one works.
#pragma once

#include <unordered_map>

#include "heatsink/proxy/schedule/window.h"

namespace heatsink::proxy {

class Scheduler {
 public:
  // `ring_at` asks for the windows' turns to be given at that time or, if it has come, later in
  // this turn of the loop.
  Scheduler(TurnClock& clock, std::function<void(Time)> ring_at)
      : clock_(clock), ring_at_(std::move(ring_at)) {}

  Window& window_of(routing::ShardId shard) {
    return windows_.try_emplace(shard, shard, clock_, ring_at_).first->second;
  }
  size_t waiting(routing::ShardId shard) { return window_of(shard).waiting(); }

  // The windows that have requests waiting.
  PoolVector<Window*> busy_windows() {
    PoolVector<Window*> busy;
    for (auto& [shard, window] : windows_) {
      if (window.waiting() > 0) busy.push_back(&window);
    }
    return busy;
  }

  // Call it once a slice, with the shards and replicas that there are.
  void tick(const routing::ShardIds& servers) {
    std::erase_if(windows_, [&](const auto& entry) {
      return !servers.contains(entry.first) && entry.second.is_unused();
    });
    size_t left = ++ticks_ % std::max<size_t>(windows_.size(), 1);
    for (auto& [shard, window] : windows_) {
      if (!servers.contains(shard)) window.let_all_through();
      // One window a slice, since this visits each account.
      if (left-- == 0) window.forget_idle_clients();
    }
  }

 private:
  TurnClock& clock_;
  std::function<void(Time)> ring_at_;
  std::unordered_map<routing::ShardId, Window> windows_;
  size_t ticks_ = 0;
};

}  // namespace heatsink::proxy
