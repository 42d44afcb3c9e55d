#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "heatsink/proxy/request/backends.h"

namespace heatsink::testing {

// The part of a fake that follows from its having no replica and no network.
class NoReplicas : public proxy::Backends {
 public:
  void send_to_replica(const command::Call& call, const resp::Lane& lane,
                       routing::ShardId /*preferred*/, backend::Completion done) override {
    send(call, lane, {}, std::move(done));
  }
  std::span<routing::Replica* const> replicas_of(routing::ShardId /*shard*/) const override {
    return {};
  }
  bool owes_replies(routing::ShardId /*shard*/) const override { return true; }
  Duration network_time(routing::ShardId /*shard*/) const override { return {}; }

 protected:
  ~NoReplicas() = default;
};

}  // namespace heatsink::testing
