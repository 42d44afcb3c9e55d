#pragma once

#include <deque>
#include <memory>

struct bufferevent;
struct event_base;

namespace heatsink::stats {

// evhttp sets no limit to its connections, and they draw on the same descriptors as Redis clients.
// This holds a reference to each, and ends the oldest when there are too many.
class ConnectionLimit {
 public:
  // The buffers for a new connection. `crowded` says whether another had to go.
  bufferevent* admit(event_base* base, bool& crowded);
  void forget_closed();

 private:
  std::deque<std::shared_ptr<bufferevent>> open_;
};

}  // namespace heatsink::stats
