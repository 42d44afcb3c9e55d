

#include "heatsink/backend/server/change_feed.h"

#include <glog/logging.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "heatsink/backend/completion.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/invalidation.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/request.h"

namespace heatsink::backend {
namespace {

constexpr Millis kRetryAfterFailure{100};
constexpr Seconds kRetryAfterRefusal{5};
constexpr Seconds kPingPeriod{1};
constexpr std::string_view kTrackNextRequest =
    "*3\r\n$6\r\nCLIENT\r\n$7\r\nCACHING\r\n$3\r\nYES\r\n";
// For Connection::is_first_use(), apart from the numbers of scripts.
constexpr uint64_t kRedirectNumbers = uint64_t{1} << 63;

// Whether Redis's error says that it won't track. BUSY, LOADING and an inbox that has just closed
// are only passing states.
bool is_refusal(std::string_view error) {
  return error.find("NOPERM") != std::string_view::npos ||
         error.find("NOAUTH") != std::string_view::npos ||
         error.find("NOPROTO") != std::string_view::npos ||
         (error.find("ERR ") != std::string_view::npos &&
          error.find("does not exist") == std::string_view::npos &&
          error.find("max number of clients") == std::string_view::npos);
}

}  // namespace

ChangeFeed::ChangeFeed(Peer& peer)
    : peer_(peer),
      inbox_(peer, resp::Lane(0, resp::Protocol::kResp3), Role::kInbox),
      enabled_(peer.target().tracks_changes) {
  inbox_.set_listener(this);
}

void ChangeFeed::set_enabled(bool enabled) {
  if (std::exchange(enabled_, enabled) == enabled) return;
  stop("");
  refusal_.clear();
  retry_at_ = Time();
  peer_.observer().on_changed(std::nullopt);
}

void ChangeFeed::start() {
  if (!enabled_ || state_ != State::kOff || peer_.loop().now() < retry_at_) return;
  state_ = State::kConnecting;
  ++attempt_;
  send_checked(inbox_, resp::command({"CLIENT", "ID"}));
}

void ChangeFeed::tick(bool anything_is_cached) {
  const Time now = peer_.loop().now();
  if (!is_on() || !anything_is_cached || now < ping_at_ || inbox_.in_flight() > 0) return;
  ping_at_ = now + kPingPeriod;
  catch_up(ignore_reply());
}

ChangeFeed::Coverage ChangeFeed::coverage_while_off() {
  start();
  return (enabled_ && refusal_.empty()) || peer_.has_moved() ? Coverage::kNotYet : Coverage::kNever;
}

ChangeFeed::Coverage ChangeFeed::track_ahead(std::string_view key, int db) {
  if (!is_on()) return coverage_while_off();
  if (std::exchange(selected_db_, db) != db) {
    const auto on_select = [this](const resp::Reply& reply) {
      if (resp::is_passing_refusal(reply.bytes)) stop("");  // The PTTLs behind it may yet run.
    };
    inbox_.send(on_select).append(resp::command({"SELECT", std::to_string(db)}));
  }
  send_checked(inbox_, kTrackNextRequest);
  const TrackedKeys::Id id = tracked_.id_of(key, db);
  net::OutputQueue& out = inbox_.send(
      [this, id, attempt = attempt_, asked = peer_.loop().now()](const resp::Reply& reply) {
        if (attempt != attempt_ || reply.bytes.front() != ':') return;
        const int64_t left_ms = resp::number_in(reply.bytes);
        tracked_.note(
            id, left_ms < 0 ? Time::max() : asked + Millis(std::min<int64_t>(left_ms, INT32_MAX)));
      });
  out.append("*2\r\n$4\r\nPTTL\r\n");
  resp::append_bulk(out, key);
  return tracked_.expiry(id) ? Coverage::kTracked : Coverage::kNotYet;
}

int64_t ChangeFeed::lifetime_ms(std::string_view key, int db) const {
  const Time expiry = tracked_.expiry(tracked_.id_of(key, db)).value_or(Time());
  if (expiry == Time::max()) return -1;
  return std::max<int64_t>(std::chrono::floor<Millis>(expiry - peer_.loop().now()).count(), 0);
}

ChangeFeed::Coverage ChangeFeed::track_next(Connection& shared) {
  if (!is_on()) return coverage_while_off();
  if (shared.awaits_identity()) return Coverage::kNotYet;
  if (shared.is_first_use(kRedirectNumbers + attempt_)) send_checked(shared, redirect_request_);
  send_checked(shared, kTrackNextRequest);
  return Coverage::kTracked;
}

void ChangeFeed::follow_group(size_t group, const std::string& channel) {
  channels_.emplace(group, channel);
  const auto on_reply = [this, channel](const resp::Reply& reply) {
    if (!resp::is_error(reply.bytes)) return;
    // Without the right, a move shows only when the cluster is next asked about its slots.
    refuses_channels_ = !reply.unanswered && is_refusal(reply.bytes);
    on_group_left(channel);
  };
  inbox_.send(on_reply).append(resp::command({"SSUBSCRIBE", channel}));
}

void ChangeFeed::on_group_left(std::string_view channel) {
  const auto known =
      std::ranges::find_if(channels_, [&](const auto& each) { return each.second == channel; });
  if (known == channels_.end()) return;
  // Redis no longer tracks them here, even if the slot comes back.
  tracked_.forget(std::nullopt);
  peer_.observer().on_group_left(channels_.extract(known).key());
}

void ChangeFeed::send_checked(Connection& connection, std::string_view request) {
  const auto check = [this, attempt = attempt_, &connection,
                      rewinds = connection.rewinds()](const resp::Reply& reply) {
    // A connection that was lost has said so already, even if it has then sent the request again.
    if (attempt == attempt_ && !reply.unanswered && rewinds == connection.rewinds())
      on_checked(reply);
  };
  connection.send(check).append(request);
}

void ChangeFeed::on_checked(const resp::Reply& reply) {
  if (resp::is_error(reply.bytes)) return stop(resp::first_line(reply.bytes));
  if (state_ != State::kConnecting) return;
  if (reply.bytes.front() == ':') {
    redirect_request_ = resp::command(
        {"CLIENT", "TRACKING", "ON", "REDIRECT", resp::first_line(reply.bytes), "OPTIN"});
    // A trial of the very commands that a fill sends. Some backends refuse only REDIRECT.
    send_checked(inbox_, redirect_request_);
    send_checked(inbox_, kTrackNextRequest);
    checks_due_ = 2;
    return;
  }
  if (--checks_due_ > 0) return;
  state_ = State::kOn;
  ping_at_ = peer_.loop().now() + kPingPeriod;
  if (refusal_.empty()) return;
  refusal_.clear();
  LOG(INFO) << "backend " << peer_.description() << " now allows CLIENT TRACKING";
  peer_.observer().on_changed(std::nullopt);  // What was stored meanwhile isn't tracked.
}

void ChangeFeed::stop(std::string_view error) {
  const bool was_on = std::exchange(state_, State::kOff) == State::kOn;
  ++attempt_;
  tracked_.forget(std::nullopt);
  channels_.clear();
  refuses_channels_ = false;
  selected_db_ = -1;
  const bool refused = is_refusal(error);
  retry_at_ = peer_.loop().now() + (refused                   ? kRetryAfterRefusal
                                    : was_on && error.empty() ? Millis(0)
                                                              : kRetryAfterFailure);
  if (refused) {
    LOG_IF(WARNING, refusal_.empty())
        << "backend " << peer_.description() << " refuses CLIENT TRACKING, so writes that go "
        << "around heatsink can go unseen for expire_ms: " << printable(error);
    refusal_ = printable(error);
  }
  if (was_on) peer_.observer().on_changed(std::nullopt);
}

bool ChangeFeed::intercept(std::string_view message) {
  constexpr std::string_view kUnsubscribed = ">3\r\n$12\r\nsunsubscribe\r\n";
  if (message.starts_with(">3\r\n$10\r\nssubscribe\r\n")) return false;  // It is the reply.
  if (message.starts_with(kUnsubscribed)) {
    std::string_view rest = message.substr(kUnsubscribed.size());
    on_group_left(resp::text_in(resp::take_value(rest)));
  }
  resp::for_each_invalidated(message, [this](std::optional<std::string_view> key) {
    tracked_.forget(key);
    peer_.observer().on_changed(key);
  });
  return message.front() == '>';
}

void ChangeFeed::on_lost(const Failure& failure, bool /*had_requests*/) {
  if (state_ != State::kOff)
    stop(failure.kind == Failure::Kind::kNoResp3 ? failure.server_error : "");
}

}  // namespace heatsink::backend
