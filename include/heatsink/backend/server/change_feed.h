#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/listener.h"
#include "heatsink/backend/connection/peer.h"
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
class ChangeFeed final : private Listener {
 public:
  enum class Coverage : uint8_t {
    kTracked,
    kNotYet,  // No news would come for now, and nothing may be stored.
    kNever,   // Tracking is refused or turned off: replies last until they expire.
  };

  explicit ChangeFeed(Peer& peer);

  void set_enabled(bool enabled);
  // Connects, if it is time to.
  void start();
  // While anything is cached, checks once a second that the connection still works.
  void tick(bool anything_is_cached);
  // Has Redis track the keys that the next command on `shared` reads.
  Coverage track_next(Connection& shared);
  // For a read by a user, who may lack the right to CLIENT and PTTL. The feed's own connection asks
  // for the key's PTTL, and so has it tracked. Nothing orders that with the read, so the key counts
  // as tracked only if an earlier call has had its answer, and no invalidation has come since.
  Coverage track_ahead(std::string_view key, int db);
  // After track_ahead() has said kTracked: what PTTL would say now.
  int64_t lifetime_ms(std::string_view key, int db) const;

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
  // Empty unless the server refuses.
  const std::string& refusal() const { return refusal_; }
  Connection& connection() { return inbox_; }

 private:
  enum class State : uint8_t { kOff, kConnecting, kOn };

  Coverage coverage_while_off();
  void send_checked(Connection& connection, std::string_view request);
  void on_checked(const resp::Reply& reply);
  void stop(std::string_view error);
  void on_group_left(std::string_view channel);
  bool intercept(std::string_view message) override;
  void on_lost(const Failure& failure, bool had_requests) override;

  Peer& peer_;
  Connection inbox_;
  bool enabled_;
  State state_ = State::kOff;
  uint64_t attempt_ = 0;  // Numbers the times that it was started.
  std::string redirect_request_;
  int checks_due_ = 0;  // While it is connecting.
  std::string refusal_;
  TrackedKeys tracked_;
  std::map<size_t, std::string> channels_;  // Of the groups that it follows.
  bool refuses_channels_ = false;
  int selected_db_ = -1;
  Time retry_at_;
  Time ping_at_;
};

}  // namespace heatsink::backend
