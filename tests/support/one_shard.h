#pragma once

#include <span>
#include <string_view>
#include <utility>

#include "heatsink/proxy/data/backends.h"

namespace heatsink::testing {

// The part of a fake that follows from its being one shard with no replica.
class OneShard : public proxy::Backends {
 public:
  void send_to_replica(const command::Call& call, const resp::Lane& lane,
                       routing::ShardId /*preferred*/, backend::Completion done) override {
    send(call, lane, {}, std::move(done));
  }
  std::span<routing::Replica* const> replicas_of(routing::ShardId /*shard*/) const override {
    return {};
  }
  routing::ShardIds shards() const override { return {routing::ShardId()}; }
  bool owes_replies(routing::ShardId /*shard*/) const override { return true; }
  Duration network_time(routing::ShardId /*shard*/) const override { return {}; }
  routing::ShardId shard_of(std::string_view /*key*/, int /*db*/) const override { return {}; }
  routing::ShardId shard_of(const command::Call& /*call*/, const resp::Lane& /*lane*/,
                            routing::Detour /*detour*/) const override {
    return {};
  }

 protected:
  ~OneShard() = default;
};

}  // namespace heatsink::testing
