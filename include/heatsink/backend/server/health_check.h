#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <string>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/peer.h"
#include "heatsink/base/time.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/reply.h"

namespace heatsink::backend {

// Sends a server a PING every health_check_ms from the start, so that its state is known without
// traffic. Its connection decides nothing about what may be cached: see Role::kHealth.
class HealthCheck {
 public:
  HealthCheck(Peer& peer, std::function<void()> on_answer);

  // Not to be called from a reply. The server `is_in_use` while a shared connection is open.
  void tick(bool is_in_use);
  // Makes the next check log in anew, because the settings may have changed.
  void doubt_login() { reopen_at_ = {}; }
  // Adds to `status` what only the health checks know.
  void describe(report::BackendStatus& status) const;
  Connection& connection() { return connection_; }
  // The shortest of the last few round trips. Zero until enough have been measured.
  Duration network_time() const { return std::ranges::min(round_trips_); }
  bool is_refused() const { return !refusal_.empty(); }

 private:
  void on_reply(const resp::Reply& reply);

  Peer& peer_;
  std::function<void()> on_answer_;
  Time last_sent_;
  Time reopen_at_;
  std::array<Duration, 3> round_trips_{};
  std::string refusal_;  // The last reply, if it shows that the server would refuse every request.
  Connection connection_;
};

}  // namespace heatsink::backend
