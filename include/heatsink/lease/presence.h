// An instance's presence at one server: who else is there, and how to reach them.
//
// - Every instance subscribes to one plain channel, so that a heartbeat can count them. Messages go
//   on a shard channel, which no pattern matches and no cluster relays. If the two counts differ,
//   some instance can't hear the others, and no one may hold a lease.
// - A newcomer that finds company says so, which ends all leases. It has *standing*, the right to
//   acknowledge writes, once all the others must have heard that, and then during its term.
// - Whenever a message may have been lost, it closes the connection and arrives anew.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "heatsink/backend/server/inbox.h"
#include "heatsink/base/guard.h"
#include "heatsink/base/hash.h"
#include "heatsink/lease/message.h"
#include "heatsink/lease/timing.h"

namespace heatsink::lease {

// What the parts of a Circle need from the instance that they are in.
struct Host {
  TurnClock& clock;
  // Every hash in a Circle comes from this hasher. Only encoded messages hold common hashes.
  KeyHasher hasher;
  // Asks for a call of Circle::on_alarm() at that time or, if it has come, later in this turn.
  std::function<void(Time)> ring_at;
  // Ends the key's cached replies and disowns its fills. With no key, it does so for all.
  std::function<void(std::optional<uint64_t>)> drop_replies;
  // Whether a write to the key has been let go, or is waiting to be, and is yet to be answered.
  std::function<bool(uint64_t)> is_being_written;
  // Tells that another instance has taken, or has given up, a lease on the key at one server.
  std::function<void(uint64_t, bool)> on_leased;
  std::function<void()>
      on_progress;  // Its standing may have changed, or a notice has been settled.
  std::function<void()> on_overflow;
  // The time between heartbeats at a server that isn't in use, while the instances are few. Without
  // a value, such a server gets no heartbeats until it is used.
  std::optional<Duration> idle_period = {};
  uint64_t arrivals = 0;
};

class Presence final : private backend::Inbox::Guest {
 public:
  class Listener {
   public:
    // The instance's own messages come back here too.
    virtual void on_message(const Message& message) = 0;
    virtual void on_heartbeat() = 0;
    // The connection is lost, so messages may be missed from now on.
    virtual void on_absent() = 0;

   protected:
    ~Listener() = default;
  };
  // In a cluster: gives a name that begins with the prefix, in a slot that the server owns, or
  // nothing if it owns none.
  using NameInOwnSlot = std::function<std::string(std::string_view prefix)>;

  // `name_in_own_slot` is null unless the server is a cluster's.
  Presence(Host& host, backend::Inbox& inbox, NameInOwnSlot name_in_own_slot, Listener& listener);
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;
  ~Presence() { inbox_.guest = nullptr; }

  void on_alarm();
  // This keeps the heartbeats frequent for a while, so that a short delay does not end the term.
  void note_use() {
    if (!std::exchange(is_used_, true)) beat_within(kBusyPeriod);
  }

  void hurry();

  // When the latest answered heartbeat was sent. Every message from before that time has been
  // received.
  Time heard_until() const { return heard_until_; }
  Duration round_trip() const { return round_trip_; }  // The smoothed round trip of the heartbeats.
  Time term_end() const { return heard_until_ + kTerm; }
  // Whether no other instance can have standing, or can get it without being heard of first.
  bool is_alone() const { return heard_until_ >= alone_from_; }
  bool has_company() const { return present_ > 1; }
  bool all_can_hear() const {
    return !channel_.empty() &&
           (listening_ == present_ || !guard_is_on("no lease unless all can hear"));
  }
  Time standing_until() const { return standing_until_; }
  // Whether a write had better wait for news of leases, which is on its way.
  bool is_catching_up(Time now) const;
  // Whether the server has owed it a reply for more than a term. Time in which this process stood
  // still doesn't count, since the reply may be there.
  bool is_silent() const { return silent_checks_ >= 3; }

  // `done` is told how many members the server has passed it to.
  void publish(Message message, std::function<void(size_t)> done = {});
  void answer(const Message& message, Message::Type type);
  // A lease has gone unrecorded, so it has no standing until that must have ended.
  void lose_standing();

  Member id() const { return id_; }
  // How many instances are at the server. 0 until this one has joined them.
  size_t instances() const { return heard_until_ >= settled_from_ ? present_ : 0; }
  // Why nothing can be cached, if that is for a lasting reason.
  std::string trouble() const;
  const backend::Inbox& inbox() const { return inbox_; }

 private:
  static constexpr Millis kBusyPeriod{50};

  void on_message(std::string_view channel, std::string_view bytes) override;
  void on_unsubscribed(std::string_view channel) override;
  void on_closed(std::string_view why, bool is_refusal) override;

  void ask(std::string_view request, auto on_reply);
  Time next_beat() const;
  void send(std::string_view channel, Message message, std::function<void(size_t)> done);
  std::string channel_of(Member member) const;
  void arrive();
  void choose_channel();
  void subscribe(const std::string& channel);
  void beat_within(Duration period);
  void beat();
  void on_counted(size_t present);
  void note_who_can_hear();
  void greet();
  void settle();
  void note_absence(std::string_view why);
  void on_error(std::string_view error);
  void set_refusal(std::string_view error);
  void plan(Time time);

  Host& host_;
  backend::Inbox& inbox_;
  NameInOwnSlot name_in_own_slot_;
  Listener& listener_;
  // Replaced when the connection ends, so that replies from the old connection are ignored.
  std::shared_ptr<bool> session_ = std::make_shared<bool>();
  Member id_ = 0;
  std::string channel_;          // Empty if it is on none.
  std::string count_listening_;  // The request that counts the channel's subscribers.
  // Why the server won't let heatsink count the instances, if it won't. heatsink then neither
  // caches nor waits there.
  std::string refusal_;
  size_t present_ = 0;
  size_t listening_ = 0;
  bool is_subscribed_ = false;
  bool must_greet_ = false;
  bool is_failing_ = false;  // The last attempt to arrive, or the last heartbeat, got an error.
  bool is_used_ = false;     // Since the last heartbeat.
  bool is_asking_ = false;
  int silent_checks_ = 0;
  Time due_;  // When the next request is due or, while one is out, the next check for silence.
  Time beat_at_;
  Duration round_trip_{};
  Time busy_until_;
  Time heard_until_;
  Time settled_from_ = Time::max();
  Time standing_until_;
  Time alone_from_ = Time::max();
  Time choose_again_at_;
  Time barred_until_;  // The server has refused the channel, and isn't asked again before this.
  std::optional<Time> absent_since_;  // Since when its attempts to arrive have failed, and why.
  std::string last_error_;
  std::optional<Time> unheard_since_;  // Since when some instance has not been on the channel.
  bool has_told_of_unheard_ = false;
};

}  // namespace heatsink::lease
