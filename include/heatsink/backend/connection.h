// One pipelined connection to a redis-server. Replies are matched to requests by order alone, so
// whenever that order is in doubt the connection is closed and all that is in flight fails.
// Nothing is ever sent twice.
#pragma once

#include <string>

#include "heatsink/backend/waiter.h"
#include "heatsink/net/dialer.h"
#include "heatsink/net/stream.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::backend {

class Server;

class Connection final : private net::Stream::Owner {
 public:
  Connection(Server& server, resp::Lane lane);

  // Returns where to write the one request that `waiter` waits for. Connects if need be.
  net::OutputQueue& send(Waiter& waiter) {
    if (waiters_.empty()) start_waiting();
    waiters_.push(waiter);
    ++in_flight_;
    ++requests_;
    return state_ == State::kReady ? stream_.output() : held_;
  }

  // Closes it, and answers all that wait with an error that gives `reason`.
  void fail(const std::string& reason);

  resp::Lane lane() const { return lane_; }
  bool is_open() const { return state_ == State::kReady; }
  size_t in_flight() const { return in_flight_; }
  uint64_t requests() const { return requests_; }
  // Whether it holds nothing worth keeping, not even a back-off.
  bool is_spent() const;

 private:
  enum class State : uint8_t { kClosed, kDialing, kGreeting, kReady };

  void start_waiting();
  void connect();
  void on_dialed(net::Fd fd, const std::string& failure);
  void on_greeting_reply(std::string_view reply);
  void become_ready();
  void check_silence();
  void on_broken(const std::string& reason);
  Time now() const { return stream_.loop().now(); }

  size_t on_input(std::string_view bytes) override;
  void on_input_end(int error) override;
  void on_flushed(int error) override;

  Server& server_;
  resp::Lane lane_;
  State state_ = State::kClosed;
  net::Stream stream_;
  resp::ReplyScanner scanner_;
  WaiterQueue waiters_;
  size_t in_flight_ = 0;
  uint64_t requests_ = 0;

  net::Dialer dialer_;
  net::Event connect_soon_;
  std::vector<std::string_view> greeting_;  // The names of its commands that are yet unanswered.
  net::OutputQueue held_;                   // Requests wait here until all of it has succeeded.

  net::Event silence_timer_;
  Duration timer_set_for_{};  // The timeout that the timer is running with, or zero.
  Time last_heard_;

  bool proven_ = false;  // It has answered a request since it was opened.
  Duration back_off_{};
  Time retry_at_;
  std::string last_error_;
};

}  // namespace heatsink::backend
