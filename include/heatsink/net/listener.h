#pragma once

#include <functional>

#include "heatsink/net/address.h"
#include "heatsink/net/fd.h"
#include "heatsink/net/loop.h"
#include "heatsink/net/socket.h"

namespace heatsink::net {

// How long to stop accepting when descriptors run out. The socket stays ready, and would spin.
constexpr Millis kAcceptPause{100};

class Listener {
 public:
  // Starts listening. Throws Error.
  Listener(Loop& loop, Address address, ListenOptions options, std::function<void(Fd)> on_accept);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // Hands over up to `most` of the connections that are waiting.
  void accept_waiting(int most);

 private:
  Address address_;
  std::function<void(Fd)> on_accept_;
  Fd fd_;
  Event ready_;
  Event pause_over_;
};

}  // namespace heatsink::net
