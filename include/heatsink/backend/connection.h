// One pipelined connection to a redis-server. Replies are matched to requests by order alone, so
// whenever that order is in doubt the connection is closed and all that is in flight fails.
// Nothing is ever sent twice.
#pragma once

#include <string>
#include <unordered_set>

#include "heatsink/backend/waiter.h"
#include "heatsink/net/dialer.h"
#include "heatsink/net/stream.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::backend {

class Server;

class Connection final : private net::Stream::Owner {
 public:
  // A shared connection serves all clients, a private one is lent to one, a control connection
  // carries heatsink's own questions, and an inbox is a ChangeFeed's. One that is lent beyond the
  // limit is refused: it never opens.
  enum class Role : uint8_t { kShared, kPrivate, kControl, kInbox, kRefused };

  Connection(Server& server, resp::Lane lane, Role role);

  // Returns where to write the one request that `waiter` waits for. Connects if need be.
  net::OutputQueue& send(Waiter& waiter) {
    if (waiters_.empty()) start_waiting();
    waiter.sent_at = now();
    waiters_.push(waiter);
    ++in_flight_;
    ++requests_;
    return state_ == State::kReady ? stream_.output() : held_;
  }

  // Whether this is the first time, since it opened, that it is asked about this number. For things
  // that must be set up once on each connection.
  bool is_first_use(uint64_t number);

  // Checks that the last request gets just one reply, by following it with one whose reply can't be
  // forged. If that comes late, the connection is closed before any later reply is passed on.
  void fence();

  // Closes it, and answers all that wait with an error that gives `reason`.
  void fail(const std::string& reason);

  // For private connections.
  void set_listener(Listener* listener) { listener_ = listener; }
  // Exempts what is in flight, once it has been sent, from the timeout.
  void allow_blocking() { may_block_ = true; }
  // From now on the listener gets the input as it comes, not as messages.
  void stop_scanning() {
    scanning_ = false;
    may_block_ = true;
  }
  // Later requests wait until the change has succeeded.
  void change_lane(resp::Lane lane);
  // Closes our side, as a client that leaves does: Redis runs what it was sent, answers what it can
  // at once, and drops what would block.
  void hang_up();
  // It will serve no other client.
  void spoil() { spoiled_ = true; }
  bool is_reusable() const { return !spoiled_ && waiters_.empty() && state_ != State::kClosed; }
  // What CLIENT ID says on it; 0 if that isn't known.
  int64_t id_on_server() const { return id_on_server_; }

  const std::string& last_error() const { return last_error_; }
  Server& server() const { return server_; }
  bool is_closed() const { return state_ == State::kClosed && waiters_.empty(); }
  resp::Lane lane() const { return lane_; }
  bool is_refused() const { return role_ == Role::kRefused; }
  bool is_open() const { return state_ == State::kReady; }
  size_t in_flight() const { return in_flight_; }
  uint64_t requests() const { return requests_; }
  // Whether it holds nothing worth keeping, not even a back-off.
  bool is_spent() const;

 private:
  enum class State : uint8_t { kClosed, kDialing, kGreeting, kReady };

  class Fence;

  void start_waiting();
  void connect();
  void on_dialed(net::Fd fd, const std::string& failure);
  void greet(std::initializer_list<std::string_view> args);
  std::string_view within_limits(std::string_view message);
  void on_message(std::string_view message);
  void on_greeting_reply(std::string_view reply);
  void become_ready();
  void shut_output_when_sent();
  void check_silence();
  void on_broken(const std::string& reason);
  Time now() const { return stream_.loop().now(); }

  size_t on_input(std::string_view bytes) override;
  void on_input_end(int error) override;
  void on_flushed(int error) override;

  Server& server_;
  resp::Lane lane_;
  Role role_;
  State state_ = State::kClosed;
  net::Stream stream_;
  resp::ReplyScanner scanner_;
  WaiterQueue waiters_;
  size_t in_flight_ = 0;
  uint64_t requests_ = 0;

  std::unordered_set<uint64_t> prepared_;

  Listener* listener_ = nullptr;
  int64_t id_on_server_ = 0;
  bool may_block_ = false;
  bool scanning_ = true;
  bool discarding_ = false;  // The reply that is coming in is too large.
  bool spoiled_ = false;
  bool hanging_up_ = false;

  net::Dialer dialer_;
  net::Event connect_soon_;
  std::vector<std::string_view> greeting_;  // The names of its commands that are yet unanswered.
  size_t ahead_of_greeting_ = 0;            // Waiters whose requests were sent before it.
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
