#include "heatsink/backend/connection/connection.h"

#include <algorithm>

#include "heatsink/backend/connection/target.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"

namespace heatsink::backend {
namespace {

constexpr size_t kMaxPrepared = 8192;
// Redis's `timeout` is a second at least.
constexpr Millis kIdleAfter{500};

bool says_it_is_a_replica(std::string_view error) {
  return error.find("READONLY") != std::string_view::npos || error.starts_with("-MASTERDOWN");
}

}  // namespace

Connection::Connection(Peer& peer, const resp::Lane& lane, Role role)
    : peer_(peer),
      lane_(lane),
      role_(role),
      stream_(peer.loop(), *this),
      dialer_(
          peer.loop(),
          [this](net::Fd fd, const std::string& failure) { on_dialed(std::move(fd), failure); }),
      connect_soon_(peer.loop(), [this] { connect(); }),
      journal_(role == Role::kShared && lane.track() == resp::Track::kReads
                   ? std::make_unique<Journal>()
                   : nullptr),
      end_later_(peer.loop(), [this] { on_input_end(end_error_); }),
      silence_timer_(peer.loop(), [this] { check_silence(); }) {}

bool Connection::is_first_use(uint64_t number) {
  if (prepared_.size() == kMaxPrepared) prepared_.clear();
  return !prepared_.contains(number) && prepared_.insert(number).second;
}

void Connection::fence(InnerFences inner) {
  peer_.count_scripts(1);
  const EchoBy by =
      lane_.login() ? (user_may_echo_ ? EchoBy::kEcho : EchoBy::kHello) : peer_.echo_by();
  fences_.add(replies_expected_++ - 1, std::move(inner), by, output(), now());
}

void Connection::keep_alive(Time last_active) {
  if (is_open() && waiting_.empty() && !hanging_up_ && last_active > last_heard_ &&
      now() - last_heard_ > kIdleAfter) {
    const Time needed = last_needed_;
    net::OutputQueue& out = send(ignore_reply());
    out.append("*1\r\n");
    resp::append_bulk(out, ping_for(lane_));
    last_needed_ = needed;
  }
}

void Connection::recheck_if_idle() {
  if (!is_open() || now() - last_heard_ < 2 * kIdleAfter) return;
  set_state(State::kHandshaking);
  handshake_.ping(lane_);
  go_on_with_handshake();
}

// The timer isn't moved as replies come: when it fires, it works out how much time is left.
[[gnu::noinline]] void Connection::start_waiting() {
  last_needed_ = last_heard_ = now();

  if (timer_set_for_ != peer_.timeout()) {
    timer_set_for_ = peer_.timeout();
    silence_timer_.start_after(timer_set_for_);
  }
  if (state_ == State::kClosed) connect_soon_.trigger();
}

size_t Connection::on_input(std::string_view bytes) {
  last_heard_ = now();
  if (listener_ != nullptr && is_open() && listener_->takes_raw_input()) {
    listener_->intercept(bytes);
    return bytes.size();
  }
  const bool is_usual = role_ == Role::kShared && is_open() && proven_ && !discarding_;
  const size_t most_usual = is_usual ? peer_.target().max_reply_bytes : 0;
  size_t used = 0;
  while (state_ != State::kClosed) {
    if (fences_.guards(replies_received_) && used < bytes.size() &&
        (is_open() || ahead_of_handshake_ > 0) && (bytes[used] != '>' || fences_.is_discarding()))
        [[unlikely]] {
      const uint64_t before = replies_received_;
      used += read_fenced(bytes.substr(used));
      if (replies_received_ == before) break;
      continue;
    }
    const size_t size = scanner_.scan({bytes.data() + used, bytes.size() - used});
    if (size == resp::ReplyScanner::kIncomplete) {
      // A push can't be replaced by an error, and Redis bounds it by the size of an argument.
      discarding_ |= bytes.size() - used > peer_.target().max_reply_bytes && bytes[used] != '>';
      if (discarding_) used += scanner_.forget_checked();
      break;
    }
    if (size == resp::ReplyScanner::kMalformed) {
      on_broken("it sent something that is not the Redis protocol");
      break;
    }
    on_scanned({bytes.data() + used, size}, most_usual);
    used += size;
  }
  end_run(run_sent_at_);
  if (journal_) journal_->forget_answered(waiting_);
  if (journal_ && journal_->is_replaying()) release_held();
  return used;
}

void Connection::release_held() {
  if (!is_open()) return;
  if (!journal_) return stream_.output().take_from(held_);
  if (journal_->is_replaying()) journal_->replay(waiting_, stream_.output());
  if (!journal_->is_replaying()) journal_->record(held_, stream_.output());
  journal_end_ = journal_->end();
}

// Replies that were asked for in one turn and came in one read have one latency.
[[gnu::noinline]] void Connection::end_run(Time next_sent_at) {
  if (role_ == Role::kShared) peer_.status().latency.add(last_heard_ - run_sent_at_, run_length_);
  if (run_length_ > 0) peer_.note_round_trip(last_heard_ - run_sent_at_);
  ended_ += std::exchange(run_length_, 0);
  run_sent_at_ = next_sent_at;
}

// Returns how much of the input it has used.
[[gnu::noinline]] size_t Connection::read_fenced(std::string_view input) {
  using enum Fences::Status;
  const Fences::Reading reading = fences_.read(input, peer_.target().max_reply_bytes, now());
  if (reading.status == kOutOfStep) on_broken("its replies fell out of step after a script");
  if (reading.status == kNeedsBackstop) {
    const uint64_t reply_number = replies_expected_;
    fences_.write_backstop(reply_number, send(ignore_reply()));
    if (journal_)
      journal_->hurry(stream_.output());  // No reply is passed on before the backstop's.
  }
  if (reading.status != kPassed && reading.status != kTooLarge) return reading.used;

  peer_.count_scripts(-1);
  ++replies_received_;                  // The fence's own.
  scanner_.scan(reading.script.reply);  // It counts the aggregates.
  // Within a transaction, a script's error is only an element.
  if (reading.script.reply.find("\r\n-READONLY") != std::string_view::npos)
    peer_.on_replica_error(*this);
  // The pushes are copied, since answering may close the stream that holds them.
  const SharedBytes pushes = SharedBytes::copy_of(reading.script.pushes);
  deliver(reading.status == kPassed ? within_limits(reading.script.reply)
                                    : withhold(report::Overflow::kReplySize));
  for (std::string_view rest = pushes.view(); !rest.empty();) on_message({resp::take_value(rest)});
  return reading.used;
}

inline resp::Reply Connection::within_limits(std::string_view message) {
  const Target& terms = peer_.target();
  if (discarding_ || (message.size() > terms.max_reply_bytes && message.front() != '>'))
      [[unlikely]] {
    discarding_ = false;
    return withhold(report::Overflow::kReplySize);
  }
  if (scanner_.aggregates() > terms.max_reply_nesting && message.front() != '>' &&
      resp::nests_deeper(message, terms.max_reply_nesting)) [[unlikely]] {
    return withhold(report::Overflow::kReplyNesting);
  }
  return {message};
}

[[gnu::noinline]] resp::Reply Connection::withhold(report::Overflow which) {
  peer_.observer().on_overflow(which);
  return {.bytes = which == report::Overflow::kReplySize
                       ? "-ERR the command has run, but its reply is larger than "
                         "client_output_buffer_limit\r\n"
                       : "-ERR the command has run, but its reply is nested deeper than "
                         "max_reply_nesting\r\n",
          .withheld = true};
}

// A string or a number of up to `most_usual` bytes needs none of the checks in on_message().
[[gnu::always_inline]] inline void Connection::on_scanned(std::string_view message,
                                                          size_t most_usual) {
  const char type = message.front();
  if (message.size() > most_usual || (type != '$' && type != '+' && type != ':') ||
      waiting_.empty() || (waiting_.front().replies_to_skip | replies_skipped_) != 0) [[unlikely]]
    return on_message(within_limits(message));
  ++replies_received_;
  count_answered();
  waiting_.pop().answer({message});
}

inline void Connection::on_message(const resp::Reply& reply) {
  const std::string_view message = reply.bytes;
  const bool is_push = message.front() == '>';
  if (state_ == State::kHandshaking && ahead_of_handshake_ == 0 && !is_push)
    return on_handshake_reply(message);
  if (listener_ != nullptr ? listener_->intercept(message) : is_push) return;
  if (waiting_.empty()) return on_broken("it sent a reply that nothing asked for");
  if (!proven_ && is_turning_away(message)) return on_broken(printable(resp::first_line(message)));
  deliver(reply);
}

inline void Connection::count_answered() {
  --in_flight_;
  if (waiting_.front().sent_at != run_sent_at_) end_run(waiting_.front().sent_at);
  ++run_length_;
}

inline void Connection::deliver(const resp::Reply& reply) {
  const std::string_view message = reply.bytes;
  ++replies_received_;
  if (!proven_) {
    if (role_ != Role::kHealth) peer_.on_working();
    proven_ = true;
  }
  if (message.front() == '-' && !heed_error(message)) [[unlikely]]
    return;
  if (waiting_.front().replies_to_skip > 0) [[unlikely]] {
    --waiting_.front().replies_to_skip;
    ++replies_skipped_;
    if (resp::is_error(message) && !queuing_error_) queuing_error_ = reply.keep();
    return;
  }
  replies_skipped_ = 0;
  count_answered();
  if (ahead_of_handshake_ > 0 && --ahead_of_handshake_ == 0) [[unlikely]]
    go_on_with_handshake();
  if (queuing_error_) [[unlikely]]
    return deliver_to_transaction(reply);
  waiting_.pop().answer(reply);
}

// Returns false if the error has ended the connection, and is not to be delivered.
[[gnu::noinline]] bool Connection::heed_error(std::string_view error) {
  peer_.on_error(error);
  if (says_it_is_a_replica(error)) peer_.on_replica_error(*this);
  if (!expects_unblocking_ || !error.starts_with("-UNBLOCKED client unblocked")) return true;
  hanging_up_ = true;
  on_broken("it was unblocked");
  return false;
}

[[gnu::noinline]] void Connection::deliver_to_transaction(const resp::Reply& reply) {
  const SharedBytes queuing_error = std::move(queuing_error_);
  resp::Reply with_cause = reply;
  with_cause.queuing_error = &queuing_error;
  waiting_.pop().answer(with_cause);
}

void Connection::on_input_end(int error) {
  if (waiting_.empty()) return on_cut(error);
  // Thousands of blocked clients can lose their connections at once, and each costs system calls.
  end_error_ = error;
  if (role_ == Role::kPrivate && !peer_.may_end_one_more())
    return end_later_.start_after(Duration::zero());
  on_cut(error);
}

void Connection::on_cut(int error) {
  if (lane_.login() && is_open() && !hanging_up_) peer_.on_login_cut(lane_.login());
  // Servers close idle connections; the next request will tell whether this one is down.
  if (waiting_.empty()) return fail(Failure::of_server("it closed the connection"));
  // A server that has answered the handshake is there, and may be closing it for one large reply.
  proven_ |= is_open() && peer_.target().holds_data;
  if (journal_ && is_open() && !hanging_up_ && proven_ && !fences_.has_backstop()) return rewind();
  on_broken(error == 0 ? "it closed the connection" : stream_.describe(error));
}

void Connection::on_flushed(int error) {
  if (error != 0) return on_cut(error);
  if (journal_ && !held_.empty() && !journal_->is_replaying()) release_held();
  shut_output_when_sent();
}

void Connection::check_silence() {
  timer_set_for_ = Duration::zero();
  const auto time_left = [this] {
    return std::max(last_heard_, stream_.last_unblocked()) + peer_.timeout() - now();
  };
  // If it was this process that stood still, the reply may be waiting in the socket already.
  if (!waiting_.empty() && time_left() <= Duration::zero() && state_ >= State::kHandshaking) {
    stream_.read_now();
  }
  const bool may_block =
      is_open() && !hanging_up_ && listener_ != nullptr && listener_->expects_blocking();
  if (waiting_.empty() || may_block) return;
  if (time_left() > Duration::zero()) {
    timer_set_for_ = peer_.timeout();
    silence_timer_.start_after(time_left());
    return;
  }
  if (!only_tests()) ++peer_.status().timeouts;
  on_broken(concat({"timed out after ",
                    std::to_string(std::chrono::round<Millis>(peer_.timeout()).count()), " ms"}));
}

}  // namespace heatsink::backend
