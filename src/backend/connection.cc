#include "heatsink/backend/connection.h"

#include "heatsink/backend/server.h"
#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"

namespace heatsink::backend {
namespace {

constexpr Duration kShortestBackOff = Millis(25);
constexpr Duration kLongestBackOff = Millis(500);

}  // namespace

Connection::Connection(Server& server, resp::Lane lane)
    : server_(server),
      lane_(lane),
      stream_(server.loop(), *this),
      dialer_(
          server.loop(),
          [this](net::Fd fd, const std::string& failure) { on_dialed(std::move(fd), failure); }),
      connect_soon_(server.loop(), [this] { connect(); }),
      silence_timer_(server.loop(), [this] { check_silence(); }) {}

bool Connection::is_spent() const {
  return state_ == State::kClosed && waiters_.empty() && now() > retry_at_ + kLongestBackOff;
}

// The timer isn't moved as replies come: when it fires, it works out how much time is left.
void Connection::start_waiting() {
  last_heard_ = now();
  if (timer_set_for_ != server_.timeout()) {
    timer_set_for_ = server_.timeout();
    silence_timer_.start_after(timer_set_for_);
  }
  if (state_ == State::kClosed) connect_soon_.trigger();
}

void Connection::connect() {
  if (state_ != State::kClosed || waiters_.empty()) return;
  if (now() < retry_at_) {
    fail(last_error_);
    return;
  }
  state_ = State::kDialing;
  dialer_.dial(server_.target().address);
}

void Connection::on_dialed(net::Fd fd, const std::string& failure) {
  if (!fd) {
    on_broken(failure);
    return;
  }
  stream_.open(std::move(fd));
  state_ = State::kGreeting;
  const auto greet = [this](std::initializer_list<std::string_view> args) {
    greeting_.push_back(*args.begin());
    stream_.output().append(resp::command(args));
  };
  const Target& target = server_.target();
  if (!target.user.empty()) {
    greet({"AUTH", target.user, target.password});
  } else if (!target.password.empty()) {
    greet({"AUTH", target.password});
  }
  if (lane_.protocol == resp::Protocol::kResp3) greet({"HELLO", "3"});
  if (lane_.db != 0) greet({"SELECT", std::to_string(lane_.db)});
  if (greeting_.empty()) become_ready();
}

void Connection::on_greeting_reply(std::string_view reply) {
  if (resp::is_error(reply)) {
    // An unknown command's error quotes its arguments, and AUTH's are secret.
    const std::string_view text = resp::first_line(reply);
    on_broken(concat({"it refused ", greeting_.front(), ": ",
                      printable(text.substr(0, text.find(", with args")))}));
    return;
  }
  greeting_.erase(greeting_.begin());
  if (greeting_.empty()) become_ready();
}

void Connection::become_ready() {
  state_ = State::kReady;
  server_.on_connected();
  stream_.output().take_from(held_);
}

size_t Connection::on_input(std::string_view bytes) {
  last_heard_ = now();
  size_t used = 0;
  while (state_ != State::kClosed) {
    const size_t size = scanner_.scan(bytes.substr(used));
    if (size == resp::ReplyScanner::kIncomplete) break;
    if (size == resp::ReplyScanner::kMalformed) {
      on_broken("it sent something that is not the Redis protocol");
      break;
    }
    const std::string_view reply = bytes.substr(used, size);
    used += size;
    if (state_ == State::kGreeting) {
      on_greeting_reply(reply);
    } else if (waiters_.empty()) {
      on_broken("it sent a reply that nothing asked for");
    } else {
      if (!proven_) server_.on_working();
      proven_ = true;
      --in_flight_;
      waiters_.pop().on_reply({reply});
    }
  }
  return used;
}

void Connection::on_input_end(int error) {
  if (waiters_.empty()) {
    fail("");  // Servers close idle connections; the next request will tell whether it is down.
  } else {
    on_broken(error == 0 ? "it closed the connection" : errno_text(error));
  }
}

void Connection::on_flushed(int error) {
  if (error != 0) on_broken(errno_text(error));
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
  if (waiters_.empty()) return;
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
  // A connection that was working gets one attempt at once.
  back_off_ =
      proven_ ? Duration::zero() : std::clamp(2 * back_off_, kShortestBackOff, kLongestBackOff);
  retry_at_ = now() + back_off_;
  last_error_ = reason;
  // A server that lacks one database is still up for the others.
  if (!reason.starts_with("it refused SELECT")) server_.on_failure(reason);
  fail(reason);
}

void Connection::fail(const std::string& reason) {
  const bool was_open = is_open();
  state_ = State::kClosed;
  proven_ = false;
  dialer_.cancel();
  stream_.close();
  scanner_ = {};
  greeting_.clear();
  held_.clear();
  if (was_open) server_.on_disconnected();

  // Answering may lead to new requests, and those are for the next connection.
  WaiterQueue failed = waiters_.take_all();
  server_.on_unanswered(std::exchange(in_flight_, 0));
  const std::string error =
      resp::error(concat({"ERR backend ", server_.description(), " is unavailable: ", reason,
                          was_open ? "; the command may have run" : ""}));
  while (!failed.empty()) failed.pop().on_reply({.bytes = error, .unanswered = true});
}

}  // namespace heatsink::backend
