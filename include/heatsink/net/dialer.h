#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "heatsink/net/address.h"
#include "heatsink/net/fd.h"
#include "heatsink/net/loop.h"

namespace heatsink::net {

struct Lookup;

// Connects without blocking: looks the host up afresh, then tries each of its addresses.
class Dialer {
 public:
  // Gets the socket, or an empty one and the reason. It may be called from within dial().
  using Callback = std::function<void(Fd, const std::string& failure)>;

  Dialer(Loop& loop, Callback on_done);

  void dial(const Address& address);
  void cancel();

 private:
  void on_resolved();
  void try_next(int last_error);
  void on_writable();

  Callback on_done_;
  std::shared_ptr<const Lookup> lookup_;
  uint16_t port_ = 0;
  std::vector<Endpoint> untried_;
  Fd fd_;
  Event ready_;  // Waits for the look-up to finish, and then for each attempt to connect.
};

}  // namespace heatsink::net
