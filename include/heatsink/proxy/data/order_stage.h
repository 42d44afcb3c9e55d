// May this start now, given its client's earlier requests?
//
// - A request that passes can't overtake an earlier one of its client whose effect it might see or
//   change: one that may be redirected, a read at a replica, or a shared read that is yet to be
//   sent.
// - All that a client has in flight is on one track, and that track can carry it.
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

  // For a call with one key: whether its client's earlier requests have no bearing on it, in this
  // stage or the next.
  bool is_plain(Caller& caller, const hot::Access& access) const {
    return caller.take_track(access.call) && caller.trail.script_writes.empty() &&
           caller.trail.loose_reads.last < access.oldest_unanswered &&
           (!needs_care_ || is_plain_after_all(caller, access));
  }
  bool pass(Request& request);

  // Call it when the settings have changed.
  void review() { needs_care_ = redirects_ || replicas_.is_in_use(); }

 private:
  bool is_plain_after_all(const Caller& caller, const hot::Access& access) const;
  static bool take_track(Request& request);
  bool must_wait(Request& request);

  Requests& requests_;
  const Backends& backends_ = requests_.backends;
  const ReplicaChoice& replicas_;
  MayFollow may_follow_;
  bool redirects_ = backends_.redirects();
  bool needs_care_ = false;  // Servers redirect, or reads go to replicas.
};

}  // namespace heatsink::proxy
