#pragma once

#include "heatsink/hot/hot_command.h"

namespace heatsink::hot {

// What to do with a request.
struct Decision {
  enum class Action : uint8_t {
    kForward,      // Send it to Redis.
    kHit,          // Answer with `reply`.
    kHitAndRenew,  // Answer with `reply`, and also send the request to renew the cached reply.
    kJoin,         // Wait for `flight`.
    kFill,         // Launch it as a flight, and wait for that.
    kShare,        // Have it share a request that has yet to be sent, if it can.
    kWait,         // Ask again once the client's earlier requests are answered.
    kThrottle,     // Refuse it: a key is over its limit_qps.
    kKeyByKey,     // It is an MGET that isn't cached whole: look at each key.
  };

  Action action = Action::kForward;
  bool sampled = false;
  HotCommand* command = nullptr;  // Null if it is cold.
  const SharedBytes* reply = nullptr;
  Flight* flight = nullptr;
  bool then_wait = false;  // The client's next request must wait, since this one couldn't.

  bool spares_redis() const {
    return action == Action::kHit || action == Action::kHitAndRenew || action == Action::kJoin ||
           action == Action::kShare;
  }
};

}  // namespace heatsink::hot
