#pragma once

#include <memory>
#include <optional>

#include "heatsink/backend/server/server.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/replication_log.h"

namespace heatsink::routing {

// Asks a server for INFO replication. `then` gets the time of the question, and nothing if it
// fails.
void ask_replication(backend::Server& server,
                     std::function<void(Time, std::optional<ReplicationState>)> then);

// A shard's primary, as its replicas need it.
struct WatchedPrimary {
  // Whether it has stopped answering.
  bool is_lost() const;

  backend::Server* server = nullptr;
  Duration max_lag{};
  ReplicationLog log;
  std::optional<Time> asking_since;
  bool has_failed = false;  // Its last question did.
};

// A server that is said to replicate a shard. It takes reads only while it is seen to do so, since
// one that is listed by mistake, or left over from a failover, has other data.
class Replica {
 public:
  // It has a queue of its own, so the slow lane knows it by an id that no shard has.
  Replica(net::Loop& loop, backend::Target target, ShardId id,
          std::shared_ptr<const WatchedPrimary> primary);

  ShardId id() const { return id_; }
  backend::Server& server() { return server_; }
  bool is_usable() const { return state_ == State::kUp; }
  bool stands_in_for_primary() const { return is_usable() && primary_->is_lost(); }
  size_t in_flight() const { return in_flight_; }
  report::ReplicaStatus status() const;

  // Judges it by what it and its primary have said, and asks it again.
  void check();
  // A read is being sent to it, and has had its reply.
  void begin_read();
  void end_read(const resp::Reply& reply, bool fails_over);

 private:
  using State = report::ReplicaStatus::State;

  State judge(Time now) const;
  void update_state();

  ShardId id_;
  std::shared_ptr<const WatchedPrimary> primary_;
  State state_ = State::kDown;
  std::optional<ReplicationState> said_;
  std::optional<Time> asking_since_;
  Time unlinked_since_ = Time::max();  // The latest time of all while it has a link.
  size_t in_flight_ = 0;
  uint64_t requests_ = 0;
  uint64_t failed_over_ = 0;
  backend::Server server_;  // Last, since what it owes fails as it goes.
};

}  // namespace heatsink::routing
