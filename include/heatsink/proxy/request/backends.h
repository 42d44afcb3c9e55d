#pragma once

#include "heatsink/routing/fanout/batch.h"
#include "heatsink/routing/fanout/path.h"
#include "heatsink/routing/fanout/server_reports.h"

namespace heatsink::proxy {

// Redis, as the stages need it. The topology says where keys are. Whatever needs a real server is
// virtual, so that the simulation can put a fake in its place.
class Backends {
 public:
  explicit Backends(routing::Topology& servers, routing::OwnInfo own_info = {})
      : topology(servers), own_info_(std::move(own_info)) {}
  virtual ~Backends() = default;

  // Requests on one lane that take no detour run in the order of these calls.
  virtual void send(const command::Call& call, const resp::Lane& lane, routing::Detour detour,
                    backend::Completion done);
  // Sends the calls that have been put in a batch, as one transaction.
  virtual void send(routing::Batch& batch, const resp::Lane& lane, routing::Links* links,
                    backend::Completion done) {
    batch.send(topology, lane, links, std::move(done));
  }
  // For a read that may go to replicas, and so runs in no order with other requests.
  void send_to_replica(const command::Call& call, const resp::Lane& lane,
                       routing::ShardId preferred, backend::Completion done);

  // Has Redis report changes to the key from the ask_lifetime() that follows at once. Returns false
  // if such reports can't be had.
  virtual bool track(std::string_view key, const resp::Lane& lane);
  // Gives what PTTL says.
  virtual void ask_lifetime(std::string_view key, const resp::Lane& lane, backend::Completion done);
  // Sends TIME, on the connection that send() would take. The id may also be a replica's.
  virtual void ask_time(routing::ShardId shard, const resp::Lane& lane, routing::Links* links,
                        backend::Completion done);
  // Asks for the latest entries of Redis's own slow log. The shard may have gone.
  void ask_slow_log(routing::ShardId shard, backend::Completion done);
  // See Server::silent_since(). The id may also be a replica's, or of a shard that has gone.
  virtual Time silent_since(routing::ShardId shard, const resp::Lane& lane) const;
  virtual bool reports_changes(routing::ShardId shard) const {
    return primary(shard).changes().is_on();
  }
  // Answers `done` once every change that the shard has reported so far has been passed on.
  virtual void catch_up(routing::ShardId shard, backend::Completion done) {
    primary(shard).changes().catch_up(std::move(done));
  }
  // See ChangeFeed::has_lasting_fields(). The shard must report changes.
  virtual bool has_lasting_fields(routing::ShardId shard, std::string_view key, int db) {
    return primary(shard).changes().has_lasting_fields(key, db);
  }
  virtual backend::Inbox& inbox(routing::ShardId shard) { return primary(shard).changes(); }
  virtual bool redirects() const { return topology.traits().redirects; }
  virtual bool can_be_overtaken(const command::Call& call) const {
    return topology.can_be_overtaken(call);
  }

  routing::ShardId shard_of(std::string_view key, int db) const {
    return topology.shard_of(key, db).id();
  }
  // Where send() takes a call whose keys are all on one shard.
  routing::ShardId shard_of(const command::Call& call, const resp::Lane& lane,
                            routing::Detour detour = {}) const {
    return topology.shard_at(routing::Path{topology, lane, detour}.place_of(call)).id();
  }
  // Whether the shard of any of the call's keys passes the test.
  bool any_shard_of(const command::Call& call, int db, auto test) const {
    for (size_t i = 0; i < call.key_count(); ++i) {
      if (test(topology.shard_of(call.key(i), db))) return true;
    }
    return false;
  }
  // The shard's name, or empty if the shard has gone.
  std::string name_of(routing::ShardId shard) const {
    return topology.find_shard(shard) != nullptr ? primary(shard).target().name : "";
  }

  routing::Topology& topology;

 private:
  void send_by_path(const command::Call& call, const resp::Lane& lane, routing::Detour detour,
                    backend::Completion&& done);
  backend::Server& primary(routing::ShardId shard) const {
    return topology.shard_at(shard).primary();
  }

  routing::OwnInfo own_info_;
};

}  // namespace heatsink::proxy
