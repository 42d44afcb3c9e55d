// May this start now, given its client's earlier requests?
//
// - A request that passes can't overtake an earlier one of its client whose effect it might see or
//   change: one that may be redirected, a read at a replica, or a shared read that is yet to be
//   sent.
// - The shards can run it as it is.
#pragma once

#include "heatsink/proxy/data/replica_choice.h"
#include "heatsink/proxy/request/requests.h"

namespace heatsink::proxy {

class OrderStage {
 public:
  // Says whether a request may go on, though its client has a read that is shared.
  using MayFollow = std::function<bool(Request&)>;

  OrderStage(Requests& requests, const ReplicaChoice& replicas, MayFollow may_follow)
      : requests_(requests), replicas_(replicas), may_follow_(std::move(may_follow)) {
    review();
  }

  // Whether its client's earlier requests have no bearing on it, in this stage or the next.
  bool is_plain(const Caller& caller, const hot::Access& access) const {
    return access.call.names_just_one_key() && caller.trail.script_writes.empty() &&
           caller.trail.loose_reads.last < access.oldest_unanswered &&
           (!needs_care_ || is_plain_after_all(caller, access));
  }
  bool pass(Request& request);

  // Whether servers redirect, reads go to replicas, or a shard is held up.
  bool needs_care() const { return needs_care_; }
  // Call it once a slice, and when the settings have changed.
  void review();
  // Whether some shard's shared connections are stuck behind a write, as under CLIENT PAUSE WRITE.
  bool has_held_up_shard() const { return has_held_up_shard_; }
  // Whether the call is a read for such a shard. If it is its client's only request, it goes on the
  // spare lane.
  bool is_held_up(const command::Call& call, int db) const;

 private:
  bool is_plain_after_all(const Caller& caller, const hot::Access& access) const;
  bool must_wait(Request& request);

  Requests& requests_;
  const Backends& backends_ = requests_.backends;
  const ReplicaChoice& replicas_;
  MayFollow may_follow_;
  bool redirects_ = backends_.redirects();
  bool has_held_up_shard_ = false;
  bool needs_care_ = false;
};

}  // namespace heatsink::proxy
