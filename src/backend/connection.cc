#include "heatsink/backend/connection.h"

#include <random>

#include "heatsink/backend/server.h"
#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"

namespace heatsink::backend {
namespace {

constexpr Duration kShortestBackOff = Millis(25);
constexpr Duration kLongestBackOff = Millis(500);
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

bool Connection::is_spent() const { return is_closed() && now() > retry_at_ + kLongestBackOff; }

bool Connection::is_first_use(uint64_t number) {
  if (prepared_.size() == kMaxPrepared) prepared_.clear();
  return !prepared_.contains(number) && prepared_.insert(number).second;
}

void Connection::fence() {
  net::OutputQueue& out = send(*new Fence(*this));
  out.append("*2\r\n$4\r\nPING\r\n");
  out.append(Fence::secret());
}

void Connection::change_lane(resp::Lane lane) {
  lane_ = lane;
  if (state_ < State::kGreeting) return;
  if (state_ == State::kReady) ahead_of_greeting_ = in_flight_;
  state_ = State::kGreeting;
  greet({"HELLO", lane.protocol == resp::Protocol::kResp3 ? "3" : "2"});
  greet({"SELECT", std::to_string(lane.db)});
}

void Connection::hang_up() {
  if (hanging_up_ || is_closed()) return;
  hanging_up_ = spoiled_ = true;
  may_block_ = false;
  last_heard_ = now();
  shut_output_when_sent();
  silence_timer_.start_after(timer_set_for_ = server_.timeout());
}

void Connection::shut_output_when_sent() {
  if (hanging_up_ && is_open() && stream_.output_size() == 0) stream_.end_output();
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

void Connection::connect() {
  if (state_ != State::kClosed || waiters_.empty()) return;
  if (is_refused())
    return fail("max_private_connections are in use by clients that block, watch or subscribe");
  if (!server_.target().obstacle.empty()) return fail(std::string(server_.target().obstacle));
  if (server_.target().address.empty()) return fail("its address is not known yet");
  if (now() < retry_at_) return fail(last_error_);
  state_ = State::kDialing;
  dialer_.dial(server_.target().address);
}

void Connection::on_dialed(net::Fd fd, const std::string& failure) {
  if (!fd) {
    on_broken(failure);
    return;
  }
  const Target& target = server_.target();
  auto tls = target.tls ? std::make_unique<net::TlsSession>(target.tls, fd.get(), target.tls_name)
                        : nullptr;
  stream_.open(std::move(fd), std::move(tls));
  state_ = State::kGreeting;
  server_.on_connected();
  if (!target.user.empty()) {
    greet({"AUTH", target.user, target.password});
  } else if (!target.password.empty()) {
    greet({"AUTH", target.password});
  }
  if (target.must_be_master) greet({"ROLE"});
  if (lane_.protocol == resp::Protocol::kResp3) greet({"HELLO", "3"});
  if (lane_.db != 0) greet({"SELECT", std::to_string(lane_.db)});
  if (role_ == Role::kPrivate) greet({"CLIENT", "ID"});
  if (greeting_.empty()) become_ready();
}

void Connection::greet(std::initializer_list<std::string_view> args) {
  greeting_.push_back(*args.begin());
  stream_.output().append(resp::command(args));
}

void Connection::on_greeting_reply(std::string_view reply) {
  if (greeting_.front() == "CLIENT") {
    id_on_server_ = reply.front() == ':' ? resp::number_in(reply) : 0;  // Few need it.
  } else if (resp::is_error(reply)) {
    // An unknown command's error quotes its arguments, and AUTH's are secret.
    const std::string_view text = resp::first_line(reply);
    on_broken(concat({"it refused ", greeting_.front(), ": ",
                      printable(text.substr(0, text.find(", with args")))}));
    return;
  } else if (greeting_.front() == "ROLE" && !resp::elements_of(reply).starts_with("$6\r\nmaster")) {
    return on_broken("it is not a master");
  }
  greeting_.erase(greeting_.begin());
  if (greeting_.empty()) become_ready();
}

void Connection::become_ready() {
  state_ = State::kReady;
  stream_.output().take_from(held_);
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

void Connection::on_broken(const std::string& reason) {
  if (hanging_up_) return fail("heatsink closed the connection");
  // A connection that was working gets one attempt at once.
  back_off_ =
      proven_ ? Duration::zero() : std::clamp(2 * back_off_, kShortestBackOff, kLongestBackOff);
  retry_at_ = now() + back_off_;
  last_error_ = reason;
  // A server that lacks one database, or can't track, is still up.
  if (role_ != Role::kInbox && !reason.starts_with("it refused SELECT")) server_.on_failure(reason);
  fail(reason);
}

void Connection::fail(const std::string& reason) {
  const bool was_open = is_open() && stream_.was_established();
  state_ = State::kClosed;
  proven_ = false;
  dialer_.cancel();
  stream_.close();
  scanner_ = {};
  discarding_ = false;
  greeting_.clear();
  ahead_of_greeting_ = 0;
  held_.clear();
  prepared_.clear();
  id_on_server_ = 0;
  if (was_open && !hanging_up_) server_.on_disconnected(role_ <= Role::kPrivate);
  hanging_up_ = false;
  if (listener_ != nullptr) listener_->on_lost(!waiters_.empty());

  // Answering may lead to new requests, and those are for the next connection.
  WaiterQueue failed = waiters_.take_all();
  server_.on_unanswered(std::exchange(in_flight_, 0));
  const std::string error =
      resp::error(concat({"ERR backend ", server_.description(), " is unavailable: ", reason,
                          was_open ? "; the command may have run" : ""}));
  while (!failed.empty()) failed.pop().on_reply({.bytes = error, .unanswered = true});
}

}  // namespace heatsink::backend
