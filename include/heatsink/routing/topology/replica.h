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
  bool has_failed = false;  // The last question to it failed.
};

// A server that is said to replicate a shard. It takes reads only while it is seen to do so, since
// one that is listed by mistake, or left over from a failover, has other data.
class Replica {
 public:
  // A replica has a queue of its own, so the slow lane knows it by an id that no shard has.
  Replica(net::Loop& loop, backend::Target target, ShardId id,
          std::shared_ptr<const WatchedPrimary> primary);

  ShardId id() const { return id_; }
  backend::Server& server() { return server_; }
  bool is_usable() const { return state_ == State::kUp; }
  bool stands_in_for_primary() const { return is_usable() && primary_->is_lost(); }
  size_t in_flight() const { return in_flight_; }
  report::ReplicaStatus status() const;

  // Decides from its and its primary's last answers whether the replica may be used, and asks it
  // again.
  void check();
  // Call these when a read is sent to the replica, and when its reply comes.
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
  Time unlinked_since_ = Time::max();  // Time::max() while it has a link to its primary.
  size_t in_flight_ = 0;
  uint64_t requests_ = 0;
  uint64_t failed_over_ = 0;
  // Declared last: its destructor fails the requests in flight, whose callbacks use the other
  // members.
  backend::Server server_;
};

}  // namespace heatsink::routing
