#pragma once

#include <bit>

#include "heatsink/hot/access.h"
#include "heatsink/hot/cost/sampler.h"
#include "heatsink/hot/top_senders.h"
#include "heatsink/net/stream.h"
#include "heatsink/proxy/request/key_guard.h"
#include "heatsink/proxy/request/reply_queue.h"
#include "heatsink/proxy/request/script_writes.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

class Request;

// What a client's earlier requests mean for its next one. The stages write it, and OrderStage reads
// it.
struct Trail {
  // The first of the writes that a WAIT must cover, and whether the next write takes its place.
  hot::Ticket first_write = hot::kNoTicket;
  bool restarts_writes = true;
  // After a pipeline that mixes reads and writes, this many more are looked through for the same
  // mix.
  static constexpr uint8_t kLooksAhead = 16;
  uint8_t looks_ahead = kLooksAhead;
  // Not 0 if the client has lately sent a request without waiting for its earlier replies.
  uint8_t multiplexes = 0;
  hot::Ticket last_write = 0;
  // The client's latest reads that a later request could overtake: those in one series, or at
  // replicas.
  struct {
    uint64_t series = 0;
    hot::Ticket last = 0;
    bool is_at_replicas = false;
  } loose_reads;
  ScriptWrites script_writes;
  KeyGuard key_guard;
};

// The part of a client that its requests need.
class Caller {
 public:
  // A parked client takes no request until each thing that it waits for has come.
  enum Wait : uint8_t {
    kReplies = 1,   // The replies to all its requests. It wakes itself.
    kTopology = 2,  // The first word from the cluster or the sentinels.
    kStage = 4,     // A stage is keeping its last request.
    kGreeting = 8,  // The backend's word on whether the client needs a password.
    kThread = 16,   // A connection for a command that may use a module's thread.
    kQuota = 32,    // Its turn under a quota.
  };
  void park(Wait wait) { parked_ |= wait; }
  void wake(Wait wait) {
    parked_ &= ~wait;
    stream_.schedule_flush();
  }
  void hold() { park(kReplies); }

  uint64_t id() const { return id_; }
  const resp::Lane& lane() const { return lane_; }
  // Whether the call can follow the client's requests in flight, on their track. If none is in
  // flight, the client moves to the call's track.
  bool take_track(const command::Call& call) {
    const resp::Track usual = call.spec().track;
    if (usual == resp::Track::kReads && carries(lane_.track(), usual)) [[likely]]
      return true;
    const resp::Track need = call.track();
    if (carries(lane_.track(), need)) return true;
    if (!replies_.empty()) return false;
    lane_.set_track(need);
    return true;
  }
  // Nothing may be in flight on another track.
  void set_track(resp::Track track) { lane_.set_track(track); }
  // The private connections that its requests take. Null while it uses the shared ones.
  routing::Links* links() const { return links_; }
  ReplyQueue& replies() { return replies_; }
  hot::Ticket oldest_unanswered() const { return replies_.oldest_unanswered(); }
  bool awaits_loose_read() const { return trail.loose_reads.last >= oldest_unanswered(); }
  // The request that a stage is keeping, if there is one.
  Request* waiting() const { return waiting_; }

  // Whether the client has shut its side of the connection, or is gone.
  virtual bool has_hung_up() const = 0;
  size_t unused_input() const { return stream_.input_size(); }
  bool is_whole_input(std::string_view request) const {
    return input_in_hand_.size() <= request.size();
  }
  // Whether this request is in the input that is being taken, and its repeats behind it make up
  // less than three quarters of the rest.
  bool has_other_requests_behind(std::string_view request) const {
    const size_t at =
        std::bit_cast<uintptr_t>(request.data()) - std::bit_cast<uintptr_t>(input_in_hand_.data());
    if (at >= input_in_hand_.size()) return false;
    std::string_view others = input_in_hand_.substr(at);
    while (others.starts_with(request)) others.remove_prefix(request.size());
    return 4 * others.size() > input_in_hand_.size() - at;
  }
  // The client's turn has come, so the requests behind the one that waited go on now.
  virtual void take_more_input() = 0;

  // The sender that /hotkeys and the scheduler count the client's requests under.
  virtual const hot::Sender& sender() = 0;
  // Whether it is CLIENT TRACKING that keeps it on private connections.
  virtual bool tracks_keys() const = 0;
  // A large reply has joined those that the client has yet to read. The client may give up replies
  // that it still awaits.
  virtual void on_replies_piling_up() = 0;

  Trail trail;
  uint8_t stratum = hot::Sampler::kUnknownSender;  // The stratum that its requests are sampled in.

 protected:
  Caller(uint64_t id, net::Loop& loop, net::Stream::Owner& owner, report::ProxyCounters& counters)
      : stream_(loop, owner), replies_(*this, stream_, counters), id_(id) {}
  ~Caller() { give_up_last(replies_.size()); }
  // See ReplyQueue::abandon_last(). A request that a stage is keeping will never be sent.
  void give_up_last(size_t count, std::string* requests = nullptr);

  net::Stream stream_;
  ReplyQueue replies_;
  resp::Lane lane_;
  routing::Links* links_ = nullptr;
  std::string_view input_in_hand_;  // Empty, except while requests are being taken from it.
  uint8_t parked_ = 0;

 private:
  friend Request;

  uint64_t id_;
  Request* waiting_ = nullptr;
};

}  // namespace heatsink::proxy
