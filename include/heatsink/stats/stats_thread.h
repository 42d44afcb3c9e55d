// The stats thread: it drains what the reactor hands over and serves it over HTTP. It sees nothing
// of the reactor but the Exchange, so no HTTP client can hold a Redis client up.
#pragma once

#include <memory>
#include <thread>

#include "heatsink/net/loop.h"
#include "heatsink/stats/board.h"
#include "heatsink/stats/connections.h"

struct evhttp;
struct evhttp_request;

namespace heatsink::stats {

class StatsThread {
 public:
  // The exchange must hold a first snapshot already. Throws Error if the address is taken.
  StatsThread(const config::Config& config, report::Exchange& exchange);

 private:
  void run(const std::stop_token& stop);
  bufferevent* admit();
  void serve(evhttp_request* request);

  report::Exchange& exchange_;
  Board board_;
  net::Loop loop_;
  Connections connections_;
  std::unique_ptr<evhttp, void (*)(evhttp*)> http_;
  std::jthread thread_;  // Declared last, so that the thread ends before the rest is destroyed.
};

}  // namespace heatsink::stats
