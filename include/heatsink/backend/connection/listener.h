#pragma once

#include <string_view>

#include "heatsink/backend/connection/failure.h"
#include "heatsink/base/time.h"

namespace heatsink::backend {

// Hears what a connection has to say beside its replies. It must not end its loan during a call.
class Listener {
 public:
  // Is shown each message before the connection handles it. Returns true to take a message that is
  // not the reply to the oldest request.
  virtual bool intercept(std::string_view message) = 0;
  // The connection has ended, and with it all that was set up on it. If it had requests in flight,
  // those fail next.
  virtual void on_lost(const Failure& failure, bool had_requests) = 0;

  // While this time advances, the connection is kept from Redis's idle timeout.
  virtual Time last_active() const { return {}; }
  // Whether what is in flight may take any time, as BLPOP may.
  virtual bool expects_blocking() const { return false; }
  // Whether intercept() is to get the input as it comes, because it isn't all RESP.
  virtual bool takes_raw_input() const { return false; }

 protected:
  ~Listener() = default;
};

}  // namespace heatsink::backend
