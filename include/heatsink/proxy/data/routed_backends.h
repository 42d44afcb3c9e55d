#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "heatsink/backend/completion.h"
#include "heatsink/backend/server/server.h"
#include "heatsink/command/call.h"
#include "heatsink/proxy/request/backends.h"
#include "heatsink/resp/lane.h"
#include "heatsink/routing/fanout/batch.h"
#include "heatsink/routing/fanout/path.h"
#include "heatsink/routing/fanout/server_reports.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// The real servers, reached through a topology.
class RoutedBackends final : public Backends {
 public:
  RoutedBackends(routing::Topology& topology, routing::OwnInfo own_info)
      : topology_(topology), own_info_(std::move(own_info)) {}

  std::string_view refusal(const command::Call& call, int db) const override;
  void send(const command::Call& call, const resp::Lane& lane, routing::Detour detour,
            backend::Completion done) override;

  void send(routing::Batch& batch, const resp::Lane& lane, routing::Links* links,
            backend::Completion done) override {
    batch.send(topology_, lane, links, std::move(done));
  }
  void send_to_replica(const command::Call& call, const resp::Lane& lane,
                       routing::ShardId preferred, backend::Completion done) override;
  std::span<routing::Replica* const> replicas_of(routing::ShardId shard) const override {
    return topology_.shard_at(shard).replicas();
  }

  bool track(std::string_view key, const resp::Lane& lane) override;
  void ask_lifetime(std::string_view key, const resp::Lane& lane,
                    backend::Completion done) override;
  void ask_time(routing::ShardId shard, const resp::Lane& lane, routing::Links* links,
                backend::Completion done) override;
  Duration network_time(routing::ShardId shard) const override {
    return primary(shard).network_time();
  }
  bool is_held_up(routing::ShardId shard) const override { return primary(shard).is_held_up(); }
  bool owes_replies(routing::ShardId shard) const override {
    return primary(shard).owes_shared_replies();
  }
  bool reports_changes(routing::ShardId shard) const override {
    return primary(shard).changes().is_on();
  }
  void catch_up(routing::ShardId shard, backend::Completion done) override {
    primary(shard).changes().catch_up(std::move(done));
  }

  routing::ShardIds shards() const override;
  routing::ShardId shard_of(std::string_view key, int db) const override {
    return topology_.shard_of(key, db).id();
  }
  routing::ShardId shard_of(const command::Call& call, const resp::Lane& lane,
                            routing::Detour detour) const override {
    return topology_.shard_at(routing::Path{topology_, lane, detour}.place_of(call)).id();
  }
  std::string name_of(routing::ShardId shard) const override {
    return topology_.find_shard(shard) != nullptr ? primary(shard).target().name : "";
  }
  std::string_view tag_of(std::string_view key) const override { return topology_.tag_of(key); }
  std::optional<size_t> group_of(std::string_view key) const override {
    return topology_.group_of(key);
  }
  bool redirects() const override { return topology_.traits().redirects; }
  bool can_be_overtaken(const command::Call& call) const override {
    return topology_.can_be_overtaken(call);
  }

 private:
  void send_by_key(const command::Call& call, const resp::Lane& lane, backend::Completion&& done);
  void send_by_path(const command::Call& call, const resp::Lane& lane, routing::Detour detour,
                    backend::Completion&& done);
  backend::Server& primary(routing::ShardId shard) const {
    return topology_.shard_at(shard).primary();
  }

  routing::Topology& topology_;
  routing::OwnInfo own_info_;
};

}  // namespace heatsink::proxy
