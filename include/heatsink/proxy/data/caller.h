#pragma once

#include "heatsink/backend/completion.h"
#include "heatsink/hot/access.h"
#include "heatsink/hot/top_senders.h"
#include "heatsink/proxy/data/key_guard.h"
#include "heatsink/proxy/data/script_writes.h"
#include "heatsink/proxy/data/slow_lane.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply.h"
#include "heatsink/routing/topology/shard.h"

namespace heatsink::proxy {

class DataPath;

// Whoever makes requests of a DataPath: a Client, or one of the simulation's. For each request the
// path calls exactly one of answer(), await(), retry_after_replies() and retry_at_turn().
class Caller : public SlowLane::Waiter {
 public:
  uint64_t id() const { return id_; }
  const resp::Lane& lane() const { return lane_; }
  // The private connections that its requests take. Null while it uses the shared ones.
  routing::Links* links() const { return links_; }
  // The ticket of the oldest request that has no reply yet, or kNoTicket.
  virtual hot::Ticket oldest_unanswered() const = 0;

  // Whether it waits for a read that later requests could overtake: one that is shared and may not
  // have been sent yet, or one that is at a replica. Only DataPath knows what may follow it.
  bool awaits_shared_read() const { return shared_.last >= oldest_unanswered(); }
  // Whom /hotkeys puts its requests down to.
  virtual const hot::Sender& sender() = 0;
  // Whether it is CLIENT TRACKING that keeps it on private connections.
  virtual bool tracks_keys() const { return false; }

  virtual void answer(const resp::Reply& reply) = 0;
  // Keeps a place in the order of its replies, for the reply that the completion will be given.
  virtual backend::Completion await(hot::Ticket ticket, size_t request_bytes) = 0;
  // It is to make the request again once all that it awaits has been answered.
  virtual void retry_after_replies() = 0;
  // It is to make the request again after on_turn(), and then call end_turn().
  virtual void retry_at_turn() = 0;
  // It is about to join the slow lane, and is to wait until on_turn(), which may come at once.
  virtual void park_until_turn() = 0;
  // Like await(), for a reply that is of no use to it.
  virtual backend::Completion await_silently(hot::Ticket ticket) = 0;
  // It is to make no further request until all that it awaits has been answered.
  virtual void hold() = 0;

  // The first of the writes that a WAIT must cover, or kNoTicket.
  hot::Ticket first_write() const { return first_write_; }
  // It has been told that its writes may be lost, so WAIT need only cover those from its next on.
  void restart_at_next_write() { restarts_writes_ = true; }

 protected:
  explicit Caller(uint64_t id) : id_(id) {}
  ~Caller() = default;

  resp::Lane lane_;
  routing::Links* links_ = nullptr;

 private:
  friend class DataPath;

  uint64_t id_;
  hot::Ticket first_write_ = hot::kNoTicket;
  hot::Ticket last_write_ = 0;
  bool restarts_writes_ = true;
  // Its latest run of reads in one series of SharedReads, or at replicas.
  struct {
    uint64_t series = 0;
    hot::Ticket last = 0;
    bool is_at_replicas = false;
  } shared_;
  ScriptWrites script_writes_;
  KeyGuard key_guard_;
};

}  // namespace heatsink::proxy
