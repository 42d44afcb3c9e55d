#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "heatsink/backend/completion.h"
#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/resp/lane.h"
#include "heatsink/routing/fanout/path.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/replica.h"

namespace heatsink::proxy {

// Redis, as DataPath needs it. RoutedBackends is the real one, and the simulation has a fake.
class Backends {
 public:
  // Why the shards can't run the call: an error reply, or nothing if they can.
  virtual std::string_view refusal(const command::Call& call, int db) const = 0;
  // Requests on one lane that take no detour run in the order of these calls.
  virtual void send(const command::Call& call, const resp::Lane& lane, routing::Detour detour,
                    backend::Completion done) = 0;

  // Sends the calls that have been put in a batch, as one transaction.
  virtual void send(routing::Batch& batch, const resp::Lane& lane, routing::Links* links,
                    backend::Completion done) = 0;
  // The same as the first, for a read that may go to replicas, and so runs in no order with other
  // requests.
  virtual void send_to_replica(const command::Call& call, const resp::Lane& lane,
                               routing::ShardId preferred, backend::Completion done) = 0;
  virtual std::span<routing::Replica* const> replicas_of(routing::ShardId shard) const = 0;

  // Has Redis report changes to the key from the ask_lifetime() that follows at once. Returns false
  // if such reports are due but can't be had just now.
  virtual bool track(std::string_view key, const resp::Lane& lane) = 0;
  // Gives what PTTL says.
  virtual void ask_lifetime(std::string_view key, const resp::Lane& lane,
                            backend::Completion done) = 0;
  // Sends TIME, on the connection that send() would take. The id may also be a replica's.
  virtual void ask_time(routing::ShardId shard, const resp::Lane& lane, routing::Links* links,
                        backend::Completion done) = 0;
  // See backend::Server::is_held_up().
  virtual bool is_held_up(routing::ShardId shard) const = 0;
  // See backend::HealthCheck::network_time().
  virtual Duration network_time(routing::ShardId shard) const = 0;
  // On its shared connections.
  virtual bool owes_replies(routing::ShardId shard) const = 0;
  virtual bool reports_changes(routing::ShardId shard) const = 0;
  // Answers `done` once every change that the shard has reported so far has been passed on.
  virtual void catch_up(routing::ShardId shard, backend::Completion done) = 0;

  virtual routing::ShardIds shards() const = 0;
  virtual routing::ShardId shard_of(std::string_view key, int db) const = 0;
  // Where send() takes a call whose keys are all on one shard.
  virtual routing::ShardId shard_of(const command::Call& call, const resp::Lane& lane,
                                    routing::Detour detour) const = 0;
  // Empty if the shard has gone.
  virtual std::string name_of(routing::ShardId shard) const = 0;
  // routing::Topology explains these four.
  virtual std::string_view tag_of(std::string_view key) const = 0;
  virtual std::optional<size_t> group_of(std::string_view key) const = 0;
  virtual bool redirects() const = 0;
  virtual bool can_be_overtaken(const command::Call& call) const = 0;

 protected:
  ~Backends() = default;
};

}  // namespace heatsink::proxy
