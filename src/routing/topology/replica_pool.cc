#include "heatsink/routing/topology/replica_pool.h"

#include <algorithm>

namespace heatsink::routing {

void ReplicaPool::adopt(
    std::span<Shard> shards, Duration max_lag,
    const std::function<std::vector<backend::Target>(const Shard&)>& targets_of) {
  auto old_replicas = std::exchange(replicas_, {});
  auto old_primaries = std::exchange(primaries_, {});
  for (Shard& shard : shards) {
    const std::vector<Replica*> before = std::exchange(shard.replicas_, {});
    const std::vector<backend::Target> targets = targets_of(shard);
    if (targets.empty()) continue;
    auto& primary = primaries_[shard.id()] =
        before.empty() ? std::make_shared<WatchedPrimary>() : old_primaries.at(shard.id());
    primary->server = &shard.primary();
    primary->max_lag = max_lag;
    for (const backend::Target& target : targets) {
      const auto same = std::ranges::find_if(before, [&](Replica* replica) {
        return old_replicas.contains(replica->id()) && replica->server().target().is_like(target);
      });
      std::unique_ptr<Replica> replica =
          same != before.end()
              ? std::move(old_replicas.extract((*same)->id()).mapped())
              : std::make_unique<Replica>(loop_, target, static_cast<ShardId>(next_id_++), primary);
      replica->server().update(target);
      const ShardId id = shard.replicas_.emplace_back(replica.get())->id();
      replicas_[id] = std::move(replica);
    }
  }
  for (auto& [id, gone] : old_replicas) retired_.push_back(std::move(gone));

  // A replica that keeps up may seem two periods behind.
  const Duration period =
      replicas_.empty() ? Duration::zero() : std::min<Duration>(max_lag / 5, Millis(200));
  if (std::exchange(period_, period) == period) return;
  replicas_.empty() ? timer_.cancel() : timer_.start_every(period);
}

void ReplicaPool::check() {
  for (const auto& [id, primary] : primaries_) {
    if (primary->asking_since) continue;
    primary->asking_since = loop_.now();
    ask_replication(*primary->server,
                    [primary = primary](Time asked, std::optional<ReplicationState> answer) {
                      primary->asking_since.reset();
                      primary->has_failed = !answer;
                      if (answer) primary->log.note(*answer, asked, primary->max_lag);
                    });
  }
  for (const auto& [id, replica] : replicas_) replica->check();
}

void ReplicaPool::sweep(Time last_client_input) {
  std::erase_if(retired_, [](const auto& replica) { return replica->server().is_idle(); });
  for (const auto& [id, replica] : replicas_) replica->server().sweep(false, last_client_input);
}

void ReplicaPool::cut_off(const std::string& reason) {
  for (const auto& [id, replica] : replicas_) replica->server().cut_off(reason);
  for (const auto& replica : retired_) replica->server().cut_off(reason);
}

Replica* ReplicaPool::find(ShardId id) const {
  const auto found = replicas_.find(id);
  return found != replicas_.end() ? found->second.get() : nullptr;
}

}  // namespace heatsink::routing
