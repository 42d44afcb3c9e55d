#pragma once

#include <deque>
#include <memory>

struct bufferevent;
struct event_base;

namespace heatsink::stats {

// Does for the HTTP connections what evhttp doesn't. They draw on the same descriptors as Redis
// clients, so the oldest is ended when there are too many. And a balancer that sends PROXY headers
// sends one with its health check too, so such a header is taken off before evhttp sees it.
class Connections {
 public:
  // The buffers for a new connection. `crowded` says whether another had to go.
  bufferevent* admit(event_base* base, bool& crowded);
  void forget_closed();
  // Whether the connection's PROXY header names another host. Anyone can send a header, so it can
  // only lower trust.
  bool relays_another_host(const bufferevent* buffers) const;

 private:
  struct Connection;

  std::deque<std::shared_ptr<Connection>> open_;
};

}  // namespace heatsink::stats
