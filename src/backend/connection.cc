#include "heatsink/backend/connection.h"

#include <random>

#include "heatsink/backend/server.h"
#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"

namespace heatsink::backend {
namespace {

constexpr size_t kMaxPrepared = 8192;

}  // namespace

class Connection::Fence final : public Waiter, public Pooled {
 public:
  explicit Fence(Connection& connection) : connection_(connection) {
    connection.server_.on_script_sent();
  }

  // As a bulk string, which is how PING both takes it and gives it back.
  static std::string_view secret() {
    static const std::string encoded = [] {
      std::random_device random;
      std::string bulk;
      resp::append_bulk(bulk,
                        concat({"heatsink:", std::to_string(random()), std::to_string(random())}));
      return bulk;
    }();
    return encoded;
  }

  void on_reply(const resp::Reply& reply) override {
    connection_.server_.on_script_done();
    if (!reply.unanswered && reply.bytes != secret()) {
      connection_.on_broken("its replies fell out of step after a script");
    }
    delete this;
  }

 private:
  Connection& connection_;
};

Connection::Connection(Server& server, resp::Lane lane, Role role)
    : server_(server),
      lane_(lane),
      role_(role),
      stream_(server.loop(), *this),
      dialer_(
          server.loop(),
          [this](net::Fd fd, const std::string& failure) { on_dialed(std::move(fd), failure); }),
      connect_soon_(server.loop(), [this] { connect(); }),
      silence_timer_(server.loop(), [this] { check_silence(); }) {}

bool Connection::is_first_use(uint64_t number) {
  if (prepared_.size() == kMaxPrepared) prepared_.clear();
  return !prepared_.contains(number) && prepared_.insert(number).second;
}

void Connection::fence() {
  net::OutputQueue& out = send(*new Fence(*this));
  out.append("*2\r\n$4\r\nPING\r\n");
  out.append(Fence::secret());
}

// The timer isn't moved as replies come: when it fires, it works out how much time is left.
[[gnu::noinline]] void Connection::start_waiting() {
  last_heard_ = now();
  may_block_ = false;
  if (timer_set_for_ != server_.timeout()) {
    timer_set_for_ = server_.timeout();
    silence_timer_.start_after(timer_set_for_);
  }
  if (state_ == State::kClosed) connect_soon_.trigger();
}

size_t Connection::on_input(std::string_view bytes) {
  last_heard_ = now();
  size_t used = 0;
  while (state_ != State::kClosed) {
    if (!scanning_ && is_open()) {
      if (listener_ != nullptr) listener_->intercept(bytes.substr(used));
      return bytes.size();
    }
    const size_t size = scanner_.scan(bytes.substr(used));
    if (size == resp::ReplyScanner::kIncomplete) {
      // A push can't be replaced by an error, and Redis bounds it by the size of an argument.
      discarding_ |= bytes.size() - used > server_.target().max_reply_bytes && bytes[used] != '>';
      if (discarding_) used += scanner_.forget_checked();
      break;
    }
    if (size == resp::ReplyScanner::kMalformed) {
      on_broken("it sent something that is not the Redis protocol");
      break;
    }
    on_message(within_limits(bytes.substr(used, size)));
    used += size;
  }
  return used;
}

inline std::string_view Connection::within_limits(std::string_view message) {
  const Target& terms = server_.target();
  if (discarding_ || (message.size() > terms.max_reply_bytes && message.front() != '>'))
      [[unlikely]] {
    discarding_ = false;
    server_.observer().on_overflow(report::Overflow::kReplySize);
    return "-ERR the command has run, but its reply is larger than client_output_buffer_limit\r\n";
  }
  if (scanner_.aggregates() > terms.max_reply_nesting && message.front() != '>' &&
      resp::nests_deeper(message, terms.max_reply_nesting)) [[unlikely]] {
    server_.observer().on_overflow(report::Overflow::kReplyNesting);
    return "-ERR the command has run, but its reply is nested deeper than max_reply_nesting\r\n";
  }
  return message;
}

inline void Connection::on_message(std::string_view message) {
  const bool is_push = message.front() == '>';
  if (state_ == State::kGreeting && ahead_of_greeting_ == 0 && !is_push)
    return on_greeting_reply(message);
  if (listener_ != nullptr ? listener_->intercept(message) : is_push) return;
  if (waiters_.empty()) return on_broken("it sent a reply that nothing asked for");
  if (!proven_) {
    // Redis says these unasked, just before it closes a connection that it won't serve.
    if (message.starts_with("-ERR max number of clients") || message.starts_with("-DENIED ")) {
      return on_broken(printable(resp::first_line(message)));
    }
    server_.on_working();
    proven_ = true;
  }
  if (waiters_.front().replies_to_skip > 0) {
    --waiters_.front().replies_to_skip;
    if (resp::is_error(message)) waiters_.front().on_skipped_error(message);
    return;
  }
  --in_flight_;
  if (role_ == Role::kShared) server_.on_round_trip(last_heard_ - waiters_.front().sent_at);
  if (ahead_of_greeting_ > 0) --ahead_of_greeting_;
  waiters_.pop().on_reply({message});
}

void Connection::on_input_end(int error) {
  // Servers close idle connections; the next request will tell whether this one is down.
  if (waiters_.empty()) return fail("");
  on_broken(error == 0 ? "it closed the connection" : stream_.describe(error));
}

void Connection::on_flushed(int error) {
  if (error != 0) return on_broken(stream_.describe(error));
  shut_output_when_sent();
}

void Connection::check_silence() {
  timer_set_for_ = Duration::zero();
  const auto time_left = [this] {
    return std::max(last_heard_, stream_.last_unblocked()) + server_.timeout() - now();
  };
  // If it was we who stood still, the reply may be waiting already.
  if (!waiters_.empty() && time_left() <= Duration::zero() && state_ >= State::kGreeting) {
    stream_.read_now();
  }
  if (waiters_.empty() || (may_block_ && is_open())) return;
  if (time_left() > Duration::zero()) {
    timer_set_for_ = server_.timeout();
    silence_timer_.start_after(time_left());
    return;
  }
  server_.on_timeout();
  on_broken(concat({"timed out after ",
                    std::to_string(std::chrono::round<Millis>(server_.timeout()).count()), " ms"}));
}

}  // namespace heatsink::backend
