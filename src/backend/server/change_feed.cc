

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
constexpr std::string_view kTrackNextRequest =
    "*3\r\n$6\r\nCLIENT\r\n$7\r\nCACHING\r\n$3\r\nYES\r\n";
// For Connection::is_first_use(), apart from the numbers of scripts.
constexpr uint64_t kRedirectNumbers = uint64_t{1} << 63;

}  // namespace

bool is_refusal(std::string_view error) {
  return error.find("NOPERM") != std::string_view::npos ||
         error.find("NOAUTH") != std::string_view::npos ||
         error.find("NOPROTO") != std::string_view::npos ||
         (error.find("ERR ") != std::string_view::npos &&
          error.find("does not exist") == std::string_view::npos &&
          error.find("max number of clients") == std::string_view::npos);
}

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
  ask(resp::command({"COMMAND", "INFO", "hpttl"}),
      [this](const resp::Reply& reply) { fields_can_expire_ = reply.bytes != "*1\r\n_\r\n"; });
  send_checked(inbox_, resp::command({"CLIENT", "ID"}));
}

// Has the key of the next command on the feed's own connection tracked.
void ChangeFeed::track_on_inbox(int db) {
  if (std::exchange(selected_db_, db) != db) {
    const auto on_select = [this](const resp::Reply& reply) {
      if (resp::is_passing_refusal(reply.bytes)) stop("");  // The commands behind it may yet run.
    };
    inbox_.send(on_select).append(resp::command({"SELECT", std::to_string(db)}));
  }
  send_checked(inbox_, kTrackNextRequest);
}

bool ChangeFeed::track_ahead(std::string_view key, int db) {
  if (!is_on()) return false;
  track_on_inbox(db);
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
  return tracked_.expiry(id).has_value();
}

void ChangeFeed::ask_lifetime(std::string_view key, int db, Completion done) {
  const TrackedKeys::Id id = tracked_.id_of(key, db);
  auto tell = [this, id, done = std::move(done)](const resp::Reply& /*reply*/) mutable {
    const Time expiry = tracked_.expiry(id).value_or(Time());
    const int64_t left_ms = std::chrono::floor<Millis>(expiry - peer_.loop().now()).count();
    std::move(done).answer(
        {resp::Header(':', expiry == Time::max() ? -1 : std::max<int64_t>(left_ms, 0)).view()});
  };
  tracked_.expiry(id) ? tell({}) : catch_up(std::move(tell));
}

// No command tells when a hash's first field expires. But a small hash's encoding shows whether any
// will, and INFO counts the hashes in which one will.
bool ChangeFeed::has_lasting_fields(std::string_view key, int db) {
  if (!fields_can_expire_) return true;
  const TrackedKeys::Id id = lasting_.id_of(key, db);
  const Time now = peer_.loop().now();
  if (const Time known = lasting_.expiry(id).value_or(Time()); now < known)
    return known == Time::max();
  lasting_.note(id, now + kRetryAfterRefusal);
  track_on_inbox(db);
  // The key is noted between the two replies, so an invalidation that comes between them removes
  // the note.
  const Time mark = now + kRetryAfterRefusal + Duration(1);
  ask(resp::command({"OBJECT", "ENCODING", key}),
      [this, id, mark, attempt = attempt_](const resp::Reply& reply) {
        if (resp::is_error(reply.bytes) && !reply.unanswered && is_refusal(reply.bytes)) {
          LOG_EVERY_T(WARNING, 600)
              << "backend " << peer_.description() << " refuses OBJECT ENCODING, so hot reads of "
              << "hashes are shared and not cached: " << printable(resp::first_line(reply.bytes));
        }
        if (attempt != attempt_ || resp::is_error(reply.bytes)) return;
        const std::string_view encoding = resp::text_in(reply.bytes);
        if (encoding != "listpackex")
          lasting_.note(id, encoding == "hashtable" ? mark : Time::max());
      });
  ask(resp::command({"INFO", "keyspace"}), [this, id, mark, db](const resp::Reply& reply) {
    std::string_view info = resp::text_in(reply.bytes);
    take_until(info, concat({"\ndb", std::to_string(db), ":"}));
    const std::string_view counts = take_until(info, "\r");
    const auto says_none = [&](std::string_view count) {
      return counts.find(count) != counts.npos;
    };
    if (lasting_.expiry(id) == mark &&
        (says_none(",subexpiry=0") || says_none(",keys_with_volatile_items=0")))
      lasting_.note(id, Time::max());
  });
  return false;
}

bool ChangeFeed::track_next(Connection& shared) {
  if (!is_on() || shared.awaits_identity()) return false;
  if (shared.is_first_use(kRedirectNumbers + attempt_)) send_checked(shared, redirect_request_);
  send_checked(shared, kTrackNextRequest);
  return true;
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

void ChangeFeed::forget(std::optional<std::string_view> key) {
  tracked_.forget(key);
  lasting_.forget(key);
}

void ChangeFeed::on_group_left(std::string_view channel) {
  const auto known =
      std::ranges::find_if(channels_, [&](const auto& each) { return each.second == channel; });
  if (known == channels_.end()) return;
  // Redis no longer tracks the slot's keys here, even if the slot comes back.
  forget(std::nullopt);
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
  if (refusal_.empty()) return;
  refusal_.clear();
  LOG(INFO) << "backend " << peer_.description() << " now allows CLIENT TRACKING";
}

void ChangeFeed::stop(std::string_view error) {
  const bool was_on = std::exchange(state_, State::kOff) == State::kOn;
  ++attempt_;
  forget(std::nullopt);
  channels_.clear();
  refuses_channels_ = false;
  selected_db_ = -1;
  const bool refused = is_refusal(error);
  retry_at_ = peer_.loop().now() + (refused                   ? kRetryAfterRefusal
                                    : was_on && error.empty() ? Millis(0)
                                                              : kRetryAfterFailure);
  if (refused) {
    LOG_IF(WARNING, refusal_.empty())
        << "backend " << peer_.description() << " refuses CLIENT TRACKING, so its hot reads are "
        << "shared and not cached, unless their consistency is eventual: " << printable(error);
    refusal_ = printable(error);
  }
  if (was_on) peer_.observer().on_changed(std::nullopt);
}

bool ChangeFeed::intercept(std::string_view message) {
  if (message.front() != '>') return false;
  std::string_view rest = resp::elements_of(message);
  const auto take_text = [&] { return rest.empty() ? "" : resp::text_in(resp::take_value(rest)); };
  const std::string_view kind = take_text();
  if (kind == "subscribe" || kind == "ssubscribe") return false;  // It is the reply.
  resp::for_each_invalidated(message, [this](std::optional<std::string_view> key) {
    forget(key);
    peer_.observer().on_changed(key);
  });
  const std::string_view channel = take_text();
  if (kind == "sunsubscribe") on_group_left(channel);
  if (guest == nullptr) return true;
  if (kind == "sunsubscribe") guest->on_unsubscribed(channel);
  if (kind == "message" || kind == "smessage") guest->on_message(channel, take_text());
  return true;
}

void ChangeFeed::on_lost(const Failure& failure, bool /*had_requests*/) {
  const std::string error = failure.kind == Failure::Kind::kNoResp3 ? failure.server_error : "";
  if (state_ != State::kOff) stop(error);
  selected_db_ = -1;
  if (guest != nullptr) guest->on_closed(failure.reason, is_refusal(error));
}

}  // namespace heatsink::backend
