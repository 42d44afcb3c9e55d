#include <glog/logging.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/handshake.h"
#include "heatsink/backend/connection/peer.h"
#include "heatsink/backend/connection/target.h"
#include "heatsink/base/text.h"
#include "heatsink/base/time.h"
#include "heatsink/net/fd.h"
#include "heatsink/net/tls.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply.h"

// How a connection opens and ends. connection.cc has what it does in between.
namespace heatsink::backend {
namespace {

constexpr Duration kShortestBackOff = Millis(25);
constexpr Duration kLongestBackOff = Millis(500);

}  // namespace

void Connection::connect() {
  if (state_ != State::kClosed || is_closed()) return;
  const Target& target = peer_.target();
  if (!target.obstacle.empty()) return fail(Failure::of_server(target.obstacle));
  if (now() < retry_at_) return fail(Failure(last_failure_));
  if (target.address.empty()) return;  // Server::update() calls again once it is known.
  state_ = State::kDialing;
  dialer_.dial(target.address);
}

void Connection::on_dialed(net::Fd fd, const std::string& failure) {
  if (!fd) return on_broken(failure);
  const Target& target = peer_.target();
  auto tls = target.tls ? std::make_unique<net::TlsSession>(target.tls, fd.get(), target.tls_name)
                        : nullptr;
  stream_.open(std::move(fd), std::move(tls));
  state_ = State::kHandshaking;
  if (role_ != Role::kHealth) ++peer_.status().connects;
  handshake_.open(target, stand_in_ ? lane_.with_login(stand_in_) : lane_, role_ == Role::kPrivate);
  if (lane_.login() || (peer_.must_try_echo() && role_ != Role::kHealth)) handshake_.try_echo();
  go_on_with_handshake();
}

void Connection::go_on_with_handshake() {
  if (handshake_.is_done()) return become_ready();
  handshake_.send_due(stream_.output(), ahead_of_handshake_ > 0);
}

void Connection::on_handshake_reply(std::string_view reply) {
  const bool is_identity = handshake_.is_at(Handshake::Step::kIdentify);
  if (handshake_.is_at(Handshake::Step::kEcho) && !resp::is_passing_refusal(reply)) {
    user_may_echo_ = !resp::is_error(reply);
    if (!lane_.login()) peer_.set_allows_echo(user_may_echo_);
  }
  if (const std::optional<Failure> failure = handshake_.take(reply)) {
    const bool may_retry = failure->kind == Failure::Kind::kLoginRefused && !proven_ && !stand_in_;
    if (may_retry) stand_in_ = peer_.stand_in_for(lane_.login());
    return may_retry && stand_in_ ? redial() : on_broken(*failure);
  }
  if (is_identity && !take_identity(reply)) {
    if (!peer_.keeps_leading_elsewhere(++redials_)) return redial();
    peer_.on_address_moved();
  }
  go_on_with_handshake();
}

// Returns false if the server's other connections are to another process.
bool Connection::take_identity(std::string_view info) {
  identity_due_ = info.starts_with("-BUSY");
  take_until(info, "\nrun_id:");
  run_id_ = take_until(info, "\r");
  if (only_tests()) return true;
  if (!run_id_.empty() && !peer_.adopt_run_id(run_id_, tie_)) return false;
  tie_ = peer_.tie();
  return true;
}

void Connection::identify_if_due() {
  if (!is_open() || !std::exchange(identity_due_, false)) return;
  send([this](const resp::Reply& reply) {
    if (!reply.unanswered && !take_identity(reply.bytes)) peer_.on_address_moved();
  }).append(resp::command({"INFO", "server"}));
}

void Connection::become_ready() {
  set_state(State::kReady);
  stand_in_ = nullptr;
  opens_ahead_ = false;
  redials_ = 0;
  release_held();
}

void Connection::set_state(State state) {
  if (role_ != Role::kHealth)
    peer_.count_open(role_, (state == State::kReady ? 1 : 0) - (is_open() ? 1 : 0));
  state_ = state;
  output_ = is_open() && !journal_ ? &stream_.output() : &held_;
}

void Connection::change_lane(const resp::Lane& lane) {
  const resp::Lane from = std::exchange(lane_, lane.on(lane_.track()));
  stand_in_ = nullptr;
  if (state_ < State::kHandshaking) return;
  if (is_open()) ahead_of_handshake_ = in_flight_;
  set_state(State::kHandshaking);
  handshake_.change_lane(from, lane);
  go_on_with_handshake();
}

void Connection::refuse(std::string reason) {
  last_failure_ = {Failure::Kind::kOverLimit, std::move(reason)};
  retry_at_ = Time::max();
}

void Connection::hang_up() {
  if (hanging_up_ || is_closed()) return;
  hanging_up_ = true;
  last_heard_ = now();
  shut_output_when_sent();
  silence_timer_.start_after(timer_set_for_ = peer_.timeout());
}

void Connection::shut_output_when_sent() {
  if (hanging_up_ && is_open() && stream_.output_size() + held_.size() == 0) stream_.end_output();
}

void Connection::on_broken(const Failure& failure) {
  const bool was_closed_as_idle =
      handshake_.is_at(Handshake::Step::kPing) && now() - last_heard_ < peer_.timeout();
  if (was_closed_as_idle) return redial();
  if (hanging_up_) return fail(Failure::closed_here("heatsink closed the connection"));
  if (opens_ahead_ && waiting_.empty()) return fail(failure);
  // A connection that was working gets one attempt at once.
  back_off_ =
      proven_ ? Duration::zero() : std::clamp(2 * back_off_, kShortestBackOff, kLongestBackOff);
  retry_at_ = now() + back_off_;
  last_failure_ = failure;
  peer_.on_failure(role_, failure);
  if (failure.kind == Failure::Kind::kLoginRefused) peer_.on_login_refused(lane_.login(), role_);
  fail(failure);
}

void Connection::close_socket() {
  set_state(State::kClosed);
  tie_.reset();
  dialer_.cancel();
  end_later_.cancel();
  stream_.close();
  scanner_ = {};
  handshake_ = {};
  prepared_.clear();
  proven_ = false;
}

// The requests in `held_` have not been sent, so they can go on the next socket.
void Connection::redial() {
  close_socket();
  connect_soon_.trigger();
}

// The server has closed the connection with reads in flight. They are sent again on a new socket.
void Connection::rewind() {
  redial();
  discarding_ = false;
  ++rewinds_;
  fences_.rewind();
  queuing_error_ = {};
  waiting_.front().replies_to_skip += replies_skipped_;
  replies_received_ -= std::exchange(replies_skipped_, 0);
  peer_.on_closed(role_, lane_, run_id_.empty());
  if (!journal_->on_cut(waiting_)) return;

  replies_received_ += waiting_.front().replies_to_skip;
  if (fences_.guards(replies_received_++)) {
    fences_.drop_first();
    peer_.count_scripts(-1);
    ++replies_received_;
  }
  --in_flight_;
  ++ended_;
  ++peer_.status().unanswered;
  const std::string reason =
      concat({"backend ", peer_.description(),
              " closed the connection twice at one read, as Redis does when a reply passes its "
              "client-output-buffer-limit or maxmemory-clients"});
  LOG_EVERY_T(WARNING, 1) << reason;
  Completion culprit = waiting_.pop();
  if (waiting_.empty()) journal_->clear();
  std::move(culprit).answer({resp::error("ERR " + reason)});
}

void Connection::fail(const Failure& failure) {
  const bool was_open = is_open() && stream_.was_established();
  close_socket();
  redials_ = 0;
  discarding_ = expects_unblocking_ = opens_ahead_ = false;
  stand_in_ = nullptr;
  queuing_error_ = {};
  replies_skipped_ = 0;
  ahead_of_handshake_ = 0;
  held_.clear();
  if (journal_) journal_->clear();
  peer_.count_scripts(-static_cast<int>(fences_.size()));
  fences_.clear();
  replies_received_ = replies_expected_;
  if (!std::exchange(hanging_up_, false) && was_open)
    peer_.on_closed(role_, lane_, !waiting_.empty() || run_id_.empty());
  if (listener_ != nullptr) listener_->on_lost(failure, !waiting_.empty());

  if (!only_tests()) peer_.status().unanswered += in_flight_;
  ended_ += std::exchange(in_flight_, 0);
  if (waiting_.empty()) return;
  if (failure.kind == Failure::Kind::kLoginRefused)
    return waiting_.answer_all(resp::Reply::failure(resp::error(failure.server_error)));
  waiting_.answer_all(resp::Reply::failure(
      resp::error(concat({"ERR backend ", peer_.description(), " is unavailable: ", failure.reason,
                          was_open ? "; the command may have run" : ""}))));
}

bool Connection::is_spent() const { return is_closed() && now() - kLongestBackOff > retry_at_; }

}  // namespace heatsink::backend
