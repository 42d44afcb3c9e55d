#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/listener.h"
#include "heatsink/backend/connection/peer.h"
#include "heatsink/backend/server/inbox.h"
#include "heatsink/backend/server/tracked_keys.h"
#include "heatsink/base/time.h"
#include "heatsink/resp/reply.h"

namespace heatsink::backend {

// Hears from one server that keys which we have cached are changing, through CLIENT TRACKING. The
// shared connections redirect their invalidations to a connection of its own. That one speaks
// RESP3, so no message that a client publishes can pass for an invalidation.
//
// Tracking ends silently when either connection does, so any doubt is reported as a change of
// every key.
class ChangeFeed final : public Inbox, private Listener {
 public:
  explicit ChangeFeed(Peer& peer);

  void set_enabled(bool enabled);
  // Connects, if it is time to.
  void start();
  void ask(std::string_view request, Completion done) override {
    inbox_.send(std::move(done)).append(request);
  }
  void close() override { inbox_.fail(Failure::closed_here("heatsink is opening it afresh")); }
  std::string description() const override { return peer_.description(); }

  // track_next() and track_ahead() return whether the key is tracked. If it isn't, its reply may
  // not be cached. This one has Redis track the keys that the next command on `shared` reads.
  bool track_next(Connection& shared);
  // For a read by a user, who may lack the right to CLIENT and PTTL. The feed's own connection asks
  // for the key's PTTL, and so has it tracked. Nothing orders that with the read, so the key counts
  // as tracked only if an earlier call has had its answer, and no invalidation has come since.
  bool track_ahead(std::string_view key, int db);
  // Follows track_ahead(). Gives what PTTL would say, at once if the key is tracked.
  void ask_lifetime(std::string_view key, int db, Completion done);
  // Whether the key is known to have no field with a TTL of its own. If that isn't known, it asks.
  // What it has learned holds until the key's next invalidation. The feed must be on.
  bool has_lasting_fields(std::string_view key, int db);

  // Redis sends no invalidation when a cluster's slot moves, but it does end the subscriptions to
  // that slot's channels. So this subscribes to one, and tells the observer when that ends.
  // Call it only if has_yet_to_follow(group), which spares the caller from building a channel name.
  void follow_group(size_t group, const std::string& channel);
  bool has_yet_to_follow(size_t group) const {
    return is_on() && !refuses_channels_ && !channels_.contains(group);
  }
  // Answers `done` once all that Redis has said so far has been passed on. The feed must be on.
  void catch_up(Completion done) { inbox_.send(std::move(done)).append("*1\r\n$4\r\nPING\r\n"); }

  bool is_enabled() const { return enabled_; }
  bool is_on() const { return state_ == State::kOn; }
  // Why the server refuses to report changes. Empty if it doesn't refuse.
  const std::string& refusal() const { return refusal_; }
  Connection& connection() { return inbox_; }

 private:
  enum class State : uint8_t { kOff, kConnecting, kOn };

  void track_on_inbox(int db);
  void send_checked(Connection& connection, std::string_view request);
  void on_checked(const resp::Reply& reply);
  void stop(std::string_view error);
  void forget(std::optional<std::string_view> key);
  void on_group_left(std::string_view channel);
  bool intercept(std::string_view message) override;
  void on_lost(const Failure& failure, bool had_requests) override;

  Peer& peer_;
  Connection inbox_;
  bool enabled_;
  State state_ = State::kOff;
  uint64_t attempt_ = 0;  // Counts how often the feed has been started.
  std::string redirect_request_;
  int checks_due_ = 0;  // While it is connecting.
  std::string refusal_;
  TrackedKeys tracked_;
  // Time::max() for a key whose fields have no TTLs. For any other key, when to ask again.
  TrackedKeys lasting_;
  bool fields_can_expire_ = true;
  std::map<size_t, std::string> channels_;  // Of the groups that it follows.
  bool refuses_channels_ = false;
  int selected_db_ = -1;
  Time retry_at_;
};

}  // namespace heatsink::backend
