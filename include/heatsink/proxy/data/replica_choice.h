#pragma once

#include <cstdint>
#include <optional>

#include "heatsink/command/call.h"
#include "heatsink/config/config.h"
#include "heatsink/config/rule_set.h"
#include "heatsink/hot/access.h"
#include "heatsink/proxy/request/backends.h"
#include "heatsink/proxy/schedule/scheduler.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::proxy {

// Decides which reads go to a replica, by read_from, and to which.
class ReplicaChoice {
 public:
  ReplicaChoice(const config::Config& config, const Backends& backends, Scheduler& scheduler)
      : backends_(backends), scheduler_(scheduler) {
    configure(config);
  }

  void configure(const config::Config& config);
  bool is_in_use() const { return is_in_use_; }
  // The replica with least to do, or nothing if the request is for the primary. `last_write` is the
  // ticket of the client's latest write. The replica `preferred` is the client's earlier choice.
  std::optional<routing::ShardId> choose(const hot::Access& access, hot::Ticket last_write,
                                         std::optional<routing::ShardId> preferred);

  // Whether the read may go to replicas, and one of its shards has lost its primary.
  bool stands_in_for_primary(const hot::Access& access) const;

 private:
  bool is_for_replicas(const command::Call& call, int db) const;

  const Backends& backends_;
  Scheduler& scheduler_;
  bool is_in_use_ = false;
  config::ReadFrom default_ = config::ReadFrom::kPrimary;
  config::RuleSet rules_;
  size_t turn_ = 0;  // So that idle replicas take turns.
};

}  // namespace heatsink::proxy
