#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_set>

#include "heatsink/backend/completion.h"
#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/handshake.h"
#include "heatsink/backend/connection/journal.h"
#include "heatsink/backend/connection/listener.h"
#include "heatsink/backend/connection/peer.h"
#include "heatsink/backend/fence/fence_secret.h"
#include "heatsink/backend/fence/fences.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/base/time.h"
#include "heatsink/net/dialer.h"
#include "heatsink/net/fd.h"
#include "heatsink/net/loop.h"
#include "heatsink/net/output_queue.h"
#include "heatsink/net/stream.h"
#include "heatsink/report/overflows.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/reply_scanner.h"

// One pipelined connection to a redis-server. Replies are matched to requests by order alone, so
// whenever that order is in doubt the connection is closed and all that is in flight fails.
// Only a shared connection for reads ever sends a request twice: see Journal.
namespace heatsink::backend {

class Connection final : private net::Stream::Owner {
 public:
  Connection(Peer& peer, const resp::Lane& lane, Role role);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { set_state(State::kClosed); }

  // Returns where to write the request that `done` waits for, and connects if need be. For a
  // transaction, `replies_to_skip` counts the replies that come before EXEC's.
  net::OutputQueue& send(Completion done, uint32_t replies_to_skip = 0) {
    if (waiting_.empty()) start_waiting();
    Completion::Target& request = waiting_.push(std::move(done));
    request.sent_at = now();
    request.replies_to_skip = replies_to_skip;
    request.starts_at = journal_end_ + held_.size();
    ++in_flight_;
    replies_expected_ += 1 + replies_to_skip;
    return output();
  }
  // The last request runs users' code, so its reply can't be trusted to be well formed. See Fences.
  void fence(InnerFences inner = {});

  // For things that must be set up once on each connection. Returns true only for the first call
  // with this number since the connection opened, or since forget_use().
  bool is_first_use(uint64_t number);
  void forget_use(uint64_t number) { prepared_.erase(number); }

  void set_listener(Listener* listener) { listener_ = listener; }
  // Moves the connection to another lane. Later requests wait until the change has succeeded.
  void change_lane(const resp::Lane& lane);

  // Sends a PING if the connection has been idle since before `last_active`, and for long enough
  // that Redis's `timeout` may soon close it.
  void keep_alive(Time last_active);
  // For a spare connection that Redis may be closing as idle just now. Later requests wait until it
  // has answered a PING, or has been opened again.
  void recheck_if_idle();
  // Connects though no request is waiting. A failure to connect is not held against the server.
  void open_ahead() {
    opens_ahead_ = true;
    connect_soon();
  }
  // Asks for the server's run_id, if the server was too busy to give it during the handshake.
  void identify_if_due();
  // Starts to connect, if requests are waiting for that.
  void connect_soon() { connect_soon_.trigger(); }

  // Keeps the connection from ever opening: every request fails with this reason.
  void refuse(std::string reason);
  // Closes our side, as a client that leaves does: Redis runs what it was sent, answers what it can
  // at once, and drops what would block.
  void hang_up();
  // Warns that CLIENT UNBLOCK may be aimed at this connection. If that ends a command, the
  // connection fails.
  void expect_unblocking() { expects_unblocking_ = true; }
  // Closes it, and answers all that is in flight with an error.
  void fail(const Failure& failure);

  Peer& peer() const { return peer_; }
  const resp::Lane& lane() const { return lane_; }
  Listener* listener() const { return listener_; }
  // What CLIENT ID says on a private connection; 0 if that isn't known.
  int64_t id_on_server() const { return handshake_.client_id(); }
  // The server's run_id, or empty if the server wouldn't give it.
  const std::string& run_id() const { return run_id_; }
  bool awaits_identity() const { return identity_due_; }
  bool is_open() const { return state_ == State::kReady; }
  bool is_reusable() const {
    return !hanging_up_ && !expects_unblocking_ && waiting_.empty() && state_ != State::kClosed;
  }
  // Whether the connection can be destroyed: it holds nothing worth keeping, not even a back-off.
  bool is_spent() const;
  bool is_refused() const { return retry_at_ == Time::max(); }
  // When the connection was last used, not counting keep-alives. Time::max() while it owes a reply.
  Time idle_since() const { return in_flight_ > 0 ? Time::max() : last_needed_; }
  size_t in_flight() const { return in_flight_; }
  // Since when the server has owed a reply and sent nothing. Time::max() if no reply is owed.
  Time silent_since() const { return is_open() && in_flight_ > 0 ? last_heard_ : Time::max(); }
  uint64_t requests() const { return ended_ + in_flight_; }
  // How often the connection has been cut and has sent its requests again. Each cut loses whatever
  // was set up on it.
  uint64_t rewinds() const { return rewinds_; }

 private:
  enum class State : uint8_t { kClosed, kDialing, kHandshaking, kReady };

  Time now() const { return stream_.loop().now(); }
  net::OutputQueue& output() {
    stream_.schedule_flush();
    return *output_;
  }
  void release_held();
  // Whether it only asks about the server, and carries nothing that anyone depends on.
  bool only_tests() const { return role_ == Role::kProbe || role_ == Role::kHealth; }
  bool is_closed() const { return state_ == State::kClosed && waiting_.empty() && !opens_ahead_; }

  // Sending and receiving, in connection.cc.
  void start_waiting();
  size_t on_input(std::string_view bytes) override;
  size_t read_fenced(std::string_view input);
  resp::Reply within_limits(std::string_view message);
  resp::Reply withhold(report::Overflow which);
  void on_scanned(std::string_view message, size_t most_usual);
  void on_message(const resp::Reply& reply);
  void deliver(const resp::Reply& reply);
  void count_answered();
  bool heed_error(std::string_view error);
  void end_run(Time next_sent_at);
  void deliver_to_transaction(const resp::Reply& reply);
  void on_input_end(int error) override;
  void on_flushed(int error) override;
  void on_cut(int error);
  void rewind();
  void check_silence();

  // Opening and closing, in connection_life.cc.
  void connect();
  void on_dialed(net::Fd fd, const std::string& failure);
  void go_on_with_handshake();
  void on_handshake_reply(std::string_view reply);
  bool take_identity(std::string_view info);
  void become_ready();
  void set_state(State state);
  void shut_output_when_sent();
  void on_broken(std::string reason) { on_broken(Failure::of_server(std::move(reason))); }
  void on_broken(const Failure& failure);
  void close_socket();
  void redial();

  Peer& peer_;
  resp::Lane lane_;
  Role role_;
  State state_ = State::kClosed;
  net::Stream stream_;
  Listener* listener_ = nullptr;

  CompletionQueue waiting_;
  size_t in_flight_ = 0;
  uint64_t ended_ = 0;  // Requests that are no longer in flight, as of the last input.
  uint64_t replies_expected_ = 0;
  uint64_t replies_received_ = 0;
  Time run_sent_at_;
  int64_t run_length_ = 0;
  resp::ReplyScanner scanner_;
  Fences fences_;
  uint32_t replies_skipped_ = 0;  // So far, for the oldest request.
  SharedBytes queuing_error_;
  bool discarding_ = false;  // The reply that is coming in is too large.
  std::unordered_set<uint64_t> prepared_;

  net::Dialer dialer_;
  net::Event connect_soon_;
  Handshake handshake_;
  size_t ahead_of_handshake_ = 0;  // Requests that were in flight when the lane changed.
  net::OutputQueue held_;          // Later ones wait here until the handshake has succeeded.
  // If there is a journal, all requests gather in `held_`, and are recorded at the end of a turn.
  std::unique_ptr<Journal> journal_;
  uint32_t journal_end_ = 0;
  net::OutputQueue* output_ = &held_;  // Points to `held_`, or to the stream's output.
  Peer::Tie tie_;
  std::string run_id_;
  bool identity_due_ = false;
  bool user_may_echo_ = false;
  int redials_ = 0;
  uint64_t rewinds_ = 0;
  std::shared_ptr<const resp::Login> stand_in_;  // Its password stands in for the lane's.
  bool opens_ahead_ = false;
  bool hanging_up_ = false;
  bool expects_unblocking_ = false;
  net::Event end_later_;
  int end_error_ = 0;

  net::Event silence_timer_;
  Duration timer_set_for_{};  // The timeout that the timer is running with, or zero.
  Time last_heard_;
  Time last_needed_;
  bool proven_ = false;  // It has answered a request since it was opened.
  Duration back_off_{};
  Time retry_at_;
  Failure last_failure_;
};

}  // namespace heatsink::backend
