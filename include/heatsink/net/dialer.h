#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "heatsink/net/address.h"
#include "heatsink/net/fd.h"
#include "heatsink/net/loop.h"

namespace heatsink::net {

// Connects without blocking: looks the host up afresh, then tries each of its addresses.
class Dialer {
 public:
  // Given the socket, or an empty one and the reason. May be called from within dial().
  using Callback = std::function<void(Fd, const std::string& failure)>;

  Dialer(Loop& loop, Callback on_done);

  void dial(const Address& address);
  void cancel();

 private:
  static void on_resolved(int error, addrinfo* results, void* token);
  void try_next(int last_error);
  void on_writable();

  Loop& loop_;
  Callback on_done_;
  std::shared_ptr<Dialer*> lookup_;  // A look-up can outlive us, so it holds this weakly.
  std::vector<Endpoint> untried_;
  Fd fd_;
  Event writable_;
};

}  // namespace heatsink::net
