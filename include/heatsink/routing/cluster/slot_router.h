#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "heatsink/backend/connection/observer.h"
#include "heatsink/backend/server/server.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/time.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply.h"
#include "heatsink/routing/cluster/slot.h"
#include "heatsink/routing/topology/parcel.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/shard.h"

namespace heatsink::routing {

// The cluster, as SlotRouter needs it.
class Nodes {
 public:
  struct Named {
    const Shard* shard;  // Null if the cluster has no such master.
    bool is_ambiguous;   // See ClusterView::find().
  };

  virtual const Shard& owner_of(Slot slot) const = 0;
  // The master that a redirect from `sender` names.
  virtual Named find_node(std::string_view endpoint, const backend::Server& sender) const = 0;
  // Changes whenever references to shards stop being valid.
  virtual uint64_t generation() const = 0;

  virtual void send_to(const Shard& shard, const Parcel& parcel, const resp::Lane& lane,
                       Links* links, bool asking, backend::Completion done) = 0;
  virtual void move_slot(Slot slot, const Shard& shard) = 0;
  // A reply suggests that our view of the cluster is out of date.
  virtual void doubt_view() = 0;
  // Asks for a call of SlotRouter::resume() in a few milliseconds.
  virtual void resume_router_soon() = 0;

 protected:
  ~Nodes() = default;
};

// Takes requests to a cluster's hash slots, and follows MOVED, ASK and TRYAGAIN, which say that a
// request has not run. Two rules keep the requests for one slot in order:
// - All that is in flight for the slot is at one node.
// - After a redirect nothing more is sent for the slot until all of that has been answered. Then
//   the redirected requests go first.
// A node can still turn away a request with several keys and run the one behind it. The sender must
// allow for that (see Topology::can_be_overtaken), and the observer is told that the request's keys
// have changed each time it is sent again.
class SlotRouter {
 public:
  SlotRouter(TurnClock& clock, Nodes& nodes, backend::Observer& observer)
      : clock_(clock), nodes_(nodes), observer_(observer), queues_(kSlotCount) {}

  // A parcel on private links waits in no slot's queue, so its client must have nothing else in
  // flight.
  void send(Parcel parcel, const resp::Lane& lane, Links* links, backend::Completion done);
  void prefetch(Slot slot) const { __builtin_prefetch(&queues_[index_of(slot)]); }
  // A short cut for a call with one key, which nearly always needs one hop and no parcel. If the
  // slot is clear, send the call to its owner yourself, with the completion that begin_hop()
  // returns.
  bool is_clear(Slot slot, const Shard& owner) const {
    const Queue& queue = queues_[index_of(slot)];
    return queue.is_calm() && (queue.in_flight == 0 || queue.at == &owner.primary());
  }
  // `kept` is a copy of the call's bytes, which lasts until `done` is answered.
  backend::Completion begin_hop(Slot slot, const Shard& owner, const command::Call& call,
                                std::string_view kept, const resp::Lane& lane,
                                backend::Completion&& done);
  backend::Completion hide_redirect(backend::Completion done);
  // Sends again the requests that were paused.
  void resume();
  // Fails the requests that aren't in flight, and follows no more redirects.
  void stop();

  uint64_t redirects() const { return redirects_; }

 private:
  // One parcel's journey, over however many nodes.
  struct Trip : Pooled {
    Slot slot() const { return std::get<Slot>(parcel.place); }
    std::string_view key(size_t i) const { return parcel.keys[i].in(parcel.bytes.view()); }

    Parcel parcel;
    resp::Lane lane;
    backend::Completion done;
    bool is_private = false;
    std::weak_ptr<Links> links;  // A redirect can outlast the client.
    const backend::Server* sent_to = nullptr;
    Time sent_at;
    const Shard* asked_shard = nullptr;  // If the last reply was an ASK.
    uint64_t asked_generation = 0;
    uint32_t refusals = 0;
    bool may_have_waited = false;  // Set only if the parcel waits_from_now().
    Time give_up_at;
  };
  using TripPtr = std::unique_ptr<Trip>;
  using Trips = std::list<TripPtr, PoolAllocator<TripPtr>>;

  // The requests for a slot that can't be sent yet.
  struct Backlog {
    bool paused = false;
    Trips waiting;
    Trips redirected;
    // The hashes of the redirected requests' keys, which spare each reply a walk through those
    // requests.
    std::unique_ptr<std::unordered_set<uint64_t>> redirected_keys;
  };
  // The state of one slot. Every request visits one, so it is kept small: only a slot that has
  // moved has a backlog.
  struct Queue {
    bool is_calm() const {
      return !backlog ||
             (!backlog->paused && backlog->waiting.empty() && backlog->redirected.empty());
    }

    uint32_t in_flight = 0;
    const backend::Server* at = nullptr;
    std::unique_ptr<Backlog> backlog;
  };

  struct Hop;
  enum class Retry : uint8_t { kNever, kNow, kSoon, kAside };

  bool is_asking(const Trip& trip) const;
  const Shard& destination(const Trip& trip) const;
  void enter(TripPtr trip);
  static Backlog& backlog_of(Queue& queue);
  // Returns false if requests for the slot are in flight at another node.
  bool claim(Queue& queue, const Trip& trip) const;
  void pump(Queue& queue);
  void dispatch(TripPtr trip, Links* links);
  void probe(Trip& trip, Links* links);
  void on_reply(TripPtr trip, const resp::Reply& reply);
  void turn_into_trip(Hop& hop, const resp::Reply& reply);
  void on_error(TripPtr trip, const resp::Reply& reply);
  Retry heed(Trip& trip, std::string_view error);
  static void fail_overtaken(Backlog& backlog, const Trip& done);
  void resume_soon();

  TurnClock& clock_;
  Nodes& nodes_;
  backend::Observer& observer_;
  std::vector<Queue> queues_;  // By slot.
  std::vector<Queue*> paused_;
  Trips aside_;  // Trips that wait for the next resume(), without holding up their slot's queue.
  uint64_t redirects_ = 0;
  bool stopped_ = false;
};

}  // namespace heatsink::routing
