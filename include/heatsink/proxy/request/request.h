// One request for the backends, from the moment that it can't be answered at once until it ends.
//
// - It enters the stages in their order. Only news of its servers, while it waits, starts it again.
// - A stage passes it on, keeps it or finishes it. Requests::finish() is called once, and frees it.
// - While a stage keeps a client's request, that client's further requests stay unread.
// - It holds the one copy of its bytes. All that may send or name it again shares that copy.
// - Tickets on one lane are in the order of sending, so one that has waited takes a new ticket.
#pragma once

#include <cassert>
#include <memory>

#include "heatsink/hot/hot_cache.h"
#include "heatsink/proxy/request/bundle.h"
#include "heatsink/proxy/request/caller.h"
#include "heatsink/proxy/request/fill.h"
#include "heatsink/proxy/request/leases.h"
#include "heatsink/proxy/request/meter.h"
#include "heatsink/resp/owned_request.h"

namespace heatsink::proxy {

class Requests;
class Run;

enum class Stage : uint8_t { kOrder, kCache, kCombine, kAnnounce, kAdmit, kUpstream };

class Request final : public PendingReply {
 public:
  // A request's place in a stage's queue. Its destructor takes the request out of that queue.
  struct Place : Pooled {
    virtual ~Place() = default;
  };

  // A call that outlasts its client's input.
  struct KeptCall {
    KeptCall(const command::Call& original, const resp::Lane& its_lane)
        : owned(original.request()), call(original.spec(), request), lane(its_lane) {}

    resp::OwnedRequest owned;
    resp::Request request = owned.get();
    command::Call call;
    resp::Lane lane;
  };

  // Sees a read's reply before the client does. If it returns true it has kept the request, which
  // has ended in every other way, and must call PendingReply::complete() later.
  using Inspector = std::function<bool(Request&, const resp::Reply&)>;

  // The fields that the usual request doesn't need.
  struct Extras {
    std::shared_ptr<KeptCall> kept;
    std::unique_ptr<Place> place;
    std::shared_ptr<Observation> seen;  // Its forecast and its measurement.
    std::unique_ptr<Bundle> bundle;
    std::shared_ptr<Fill> fill;
    std::optional<routing::ShardId> replica;
    hot::WrittenKeys written;  // A simple write needs neither this nor the next.
    PoolVector<routing::Place> places;
    std::unique_ptr<Leases::Claim> claim;
    // A claim on the keys of the writes behind it in its pipeline.
    std::unique_ptr<Leases::Claim> claim_ahead;
    PoolVector<uint32_t> hot_keys;            // Their positions in an MGET that is to stay whole.
    backend::CompletionQueue riders;          // Requests that get this one's reply too.
    std::optional<backend::Completion> then;  // Gets the reply, if it has no place in a ReplyQueue.

    Inspector inspector;
    bool needs_primary = false;
    // Counts for the reports. All but the last two apply only if the reply is no error.
    uint32_t hits = 0;
    uint32_t mget_key_hits = 0;
    uint32_t spared = 0;  // Reads of its hot commands that caused no request.
    uint32_t reads = 1;   // How many reads its reply answers.
    // The ids of an MGET's hot keys, or of each of a bundle's calls.
    PoolVector<uint64_t> hot_commands;
    uint64_t sampled_command = 0;
    Time sampled_at;
  };

  enum class Outcome : uint8_t { kFromRedis, kHit, kThrottled, kGivenUp };

  // `from` is null for a request of heatsink's own. The call and the lane are borrowed. If the
  // bytes `may_be_kept`, to send them again, they are put where they can be shared.
  Request(Requests& all, Caller* from, const hot::Access& asked, bool may_be_kept)
      : PendingReply(asked.ticket),
        caller(from),
        access(asked),
        spec(asked.call.spec()),
        db(asked.lane.db()),
        track(asked.lane.track()),
        all_(all) {
    const resp::Request& words = asked.call.request();
    if (!may_be_kept && bytes.copy_if_short(words.bytes)) return;
    const SharedBytes& shared = bytes.share(words.keep());
    if (words.shared == nullptr) words.shared = &shared;
  }

  void enter([[maybe_unused]] Stage stage) {
    assert(stage >= stage_ && !is_waiting());
    stage_ = stage;
  }
  Stage stage() const { return stage_; }
  bool is_waiting() const { return extras && extras->place; }
  // Whether other requests have been sent since this one was looked up in the cache.
  bool is_late() const { return is_late_; }

  // Leaves the request with the stage that it is in, until that stage calls go_on().
  void wait(std::unique_ptr<Place> in_queue);
  void go_on();
  // The request will enter `stage` once its client has all earlier replies. See DataPath::resume().
  void wait_for_replies(Stage stage);
  bool is_due() const;
  // Copies the call, so that it can be sent later and, if `lane` isn't null, on that lane.
  void keep_call(const resp::Lane* lane = nullptr);

  // Moves a call that has been kept to another track of its lane.
  void set_track(resp::Track on) const { extras->kept->lane.set_track(on); }
  // Makes this request the cold part of the MGET `whole`. The client then waits for this one, and
  // this one is measured.
  void stand_in_for(Request& whole) {
    caller = whole.caller;
    access.via = hot::Via::kColdPart;
    access.may_wait = true;
    set_ticket(whole.ticket());
    more().seen = std::move(whole.more().seen);
  }

  // The next eight may be used only until the request is sent, or rides on another.
  const command::Call& call() const { return access.call; }
  std::span<const command::Call> calls() const {
    return bundle() != nullptr ? std::span(std::as_const(bundle()->calls)) : std::span(&call(), 1);
  }
  size_t size() const { return job(routing::ShardId()).request_bytes(); }
  hot::Job job() const { return job(seen()->shard); }
  hot::Job job(routing::ShardId on) const {
    return {spec, calls(), db, static_cast<uint32_t>(on), access.key_hash};
  }
  routing::Links* links() const { return caller != nullptr ? caller->links() : nullptr; }

  // Whether it writes the key of `access.key_hash`, at `place`, and no other key.
  bool is_simple_write() const {
    return bundle() == nullptr && call().key_count() == 1 && spec.changes_keys() &&
           spec.writes_only_its_keys();
  }
  // The track that can carry all its calls.
  resp::Track need() const {
    resp::Track all = resp::Track::kAside;
    for (const command::Call& each : calls()) all = all | each.track();
    return all;
  }

  Extras& more() { return *(extras ? extras : extras = make_pooled<Extras>()); }
  Observation* seen() const { return extras ? extras->seen.get() : nullptr; }
  Bundle* bundle() const { return extras ? extras->bundle.get() : nullptr; }
  bool is_costly() const { return seen() != nullptr && seen()->is_costly(); }
  // For a read that could be shared: whether that is worth a round trip to the rest of its client's
  // pipeline. It is if the read is costly, or would count against limit_qps.
  bool is_worth_a_wait() const {
    return is_costly() || (decision.command != nullptr && decision.command->policy.is_limited);
  }

  void complete(const resp::Reply& reply) override;
  void give_up();

  Caller* caller;
  hot::Access access;
  const command::Spec& spec;
  hot::Decision decision;    // The decision's pointers are invalid once the request has waited.
  uint64_t hot_command = 0;  // The id of the hot command that the reply is counted for, or 0.
  Run* run = nullptr;        // The run that it was sent in.
  // Shared, so that code that uses the call after the request may have ended can keep it alive.
  std::shared_ptr<Extras> extras;
  std::optional<Departure> departure;  // Set if the slow log follows the request.
  routing::Place place;                // Where a simple write goes.
  int db;
  // Copied from the request's lane, because the request may outlast the lane.
  resp::Track track;
  resp::Protocol protocol{};  // Set only if it is hot.
  Outcome outcome = Outcome::kFromRedis;
  bool can_be_overtaken = false;
  bool may_be_stale = false;    // If it fails, its hot command's stale reply may stand in for it.
  bool writes_its_key = false;  // The cache has been told of a write to `access.key_hash`.
 private:
  Stage stage_ = Stage::kOrder;
  bool is_late_ = false;
  Requests& all_;
};

// How a stage passes on a request that it has kept or made.
using Next = std::function<void(Request&)>;

}  // namespace heatsink::proxy
