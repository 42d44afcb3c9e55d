#include "heatsink/lease/presence.h"

#include <glog/logging.h>

#include "heatsink/base/reserved.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::lease {
namespace {

constexpr Millis kShortestPeriod{5};
constexpr Millis kIdlePeriodForEachMember{10};
constexpr Seconds kBusyAfterUse{3};
constexpr Millis kRetryAfterError{100};
constexpr Seconds kRetryAfterRefusal{5};
constexpr Seconds kChannelReview{1};
// Each attempt closes the connection, and so delays writes.
constexpr Seconds kRetryToPublish{60};

// Every instance listens on the first channel, but only those of this version on the second. So a
// difference in the counts shows another version.
const std::string kCounted = concat({kLeaseChannels, ":present"});
const std::string kChannelPrefix = concat({kLeaseChannels, ":1:all"});
const std::string kCountPresent = resp::command({"PUBSUB", "NUMSUB", kCounted});
const std::string kHello = resp::command({"HELLO", "3"});

// The count in a reply to PUBSUB NUMSUB, or 0.
size_t count_in(std::string_view reply) {
  std::string_view rest = resp::elements_of(reply);
  if (resp::is_error(reply) || rest.empty()) return 0;
  resp::take_value(rest);
  return rest.empty() ? 0 : std::max<int64_t>(resp::number_in(rest), 0);
}

}  // namespace

Presence::Presence(Host& host, backend::Inbox& inbox, NameInOwnSlot name_in_own_slot,
                   Listener& listener)
    : host_(host),
      inbox_(inbox),
      name_in_own_slot_(std::move(name_in_own_slot)),
      listener_(listener) {
  inbox_.guest = this;
  plan(host_.clock.now());
}

void Presence::plan(Time time) {
  is_asking_ = false;
  silent_checks_ = 0;
  host_.ring_at(due_ = time);
}

void Presence::on_alarm() {
  const Time now = host_.clock.now();
  if (now < due_) return host_.ring_at(due_);
  if (std::exchange(is_used_, false)) busy_until_ = now + kBusyAfterUse;
  if (!is_subscribed_ && !is_asking_ && !host_.idle_period && now >= busy_until_) {
    is_failing_ = false;
    absent_since_.reset();
    return plan(Time::max());
  }
  host_.ring_at(due_ = now + kTerm / 2);
  if (std::exchange(is_asking_, true)) {
    silent_checks_ += is_silent() ? 0 : 1;
    return host_.on_progress();
  }
  if (!is_subscribed_) return arrive();
  has_company() && !all_can_hear() && now >= choose_again_at_ ? choose_channel() : beat();
}

[[gnu::noinline]] void Presence::beat_within(Duration period) {
  if (!is_asking_ && !is_failing_) plan(std::min(due_, heard_until_ + period));
}

void Presence::hurry() { beat_within(kShortestPeriod); }

void Presence::ask(std::string_view request, auto on_reply) {
  inbox_.ask(request, [session = std::weak_ptr(session_),
                       on_reply = std::move(on_reply)](const resp::Reply& reply) {
    if (!session.expired() && !reply.unanswered) on_reply(reply.bytes);
  });
}

void Presence::arrive() {
  id_ = host_.hasher.of(std::to_string(++host_.arrivals));
  ask(resp::command({"SUBSCRIBE", kCounted}), [this](std::string_view reply) {
    if (resp::is_error(reply)) return on_error(reply);
    is_subscribed_ = must_greet_ = true;
    is_failing_ = false;
    choose_channel();
  });
}

// In a cluster the channel must be in one of the server's slots, and instances may see those
// differently. So all take the first channel that anyone is on. A heartbeat follows.
void Presence::choose_channel() {
  if (host_.clock.now() < barred_until_) return beat();
  choose_again_at_ = host_.clock.now() + kChannelReview;
  ask(resp::command({"PUBSUB", "SHARDCHANNELS", kChannelPrefix + "*"}),
      [this](std::string_view reply) {
        if (resp::is_error(reply)) {  // Redis 6 has no shard channels.
          if (backend::is_refusal(reply)) barred_until_ = host_.clock.now() + kRetryAfterRefusal;
          return beat();
        }
        std::string chosen = name_in_own_slot_ ? "" : kChannelPrefix;
        for (std::string_view rest = resp::elements_of(reply);
             name_in_own_slot_ && !rest.empty();) {
          const std::string_view name = resp::text_in(resp::take_value(rest));
          if (chosen.empty() || name < chosen) chosen = name;
        }
        if (chosen.empty()) chosen = name_in_own_slot_(kChannelPrefix);
        if (chosen == channel_ || chosen.empty()) return beat();
        channel_.empty() ? subscribe(chosen) : inbox_.close();
      });
}

void Presence::subscribe(const std::string& channel) {
  ask(resp::command({"SSUBSCRIBE", channel}), [this, channel](std::string_view reply) {
    if (resp::is_error(reply)) {
      if (backend::is_refusal(reply)) barred_until_ = host_.clock.now() + kRetryAfterRefusal;
      return beat();
    }
    lose_standing();  // It has missed the leases that were announced there.
    channel_ = channel;
    count_listening_ = resp::command({"PUBSUB", "SHARDNUMSUB", channel});
    ask(resp::command({"SSUBSCRIBE", channel_of(id_)}),
        [this](std::string_view own) { resp::is_error(own) ? inbox_.close() : beat(); });
  });
}

// A member's own channel has the same hash tag as the common one.
std::string Presence::channel_of(Member member) const {
  return concat({kLeaseChannels, ":1:to:", std::to_string(member),
                 std::string_view(channel_).substr(kChannelPrefix.size())});
}

void Presence::beat() {
  beat_at_ = host_.clock.now();
  is_failing_ = false;
  // A node that has become a replica hears of writes late, and of no instance that makes them.
  if (name_in_own_slot_) {
    ask(kHello, [this](std::string_view reply) {
      is_failing_ = reply.find("\r\nrole\r\n$6\r\nmaster\r\n") == std::string_view::npos;
    });
  }
  if (!channel_.empty() && present_ != 1) {
    ask(count_listening_, [this](std::string_view reply) { listening_ = count_in(reply); });
  } else {
    listening_ = 1;
  }
  ask(kCountPresent, [this](std::string_view reply) {
    resp::is_error(reply) || is_failing_ ? on_error(reply) : on_counted(count_in(reply));
  });
}

void Presence::on_counted(size_t present) {
  if (present == 0) return inbox_.close();
  const Time now = host_.clock.now();
  set_refusal("");
  heard_until_ = beat_at_;
  round_trip_ += (std::min<Duration>(now - beat_at_, kTerm) - round_trip_) / 8;
  absent_since_.reset();
  present_ = present;
  if (has_company() && guard_is_on("company is counted")) {
    if (is_alone()) host_.drop_replies(std::nullopt);
    alone_from_ = Time::max();
  } else if (alone_from_ == Time::max()) {
    // An instance whose connection the server has just closed may keep its standing for one more
    // term.
    alone_from_ = guard_is_on("one who has left may have a term") ? now + kHeardByAll : Time();
  }
  note_who_can_hear();
  if (std::exchange(must_greet_, false)) greet();
  standing_until_ = heard_until_ < settled_from_           ? Time()
                    : guard_is_on("a writer needs a term") ? term_end()
                                                           : Time::max();

  plan(next_beat());
  listener_.on_heartbeat();
  host_.on_progress();
}

Time Presence::next_beat() const {
  // Many idle instances would cost the server too much if each kept its term.
  const Duration for_all = kIdlePeriodForEachMember * present_;
  Time next = Time::max();
  if (host_.idle_period)
    next = heard_until_ + std::clamp<Duration>(for_all, *host_.idle_period, kLongestIdlePeriod);
  if (is_used_ || heard_until_ < busy_until_) next = heard_until_ + kBusyPeriod;
  for (const Time awaited : {settled_from_, alone_from_}) {
    if (awaited > heard_until_) next = std::min(next, awaited);
  }
  return next;
}

void Presence::note_who_can_hear() {
  if (!has_company() || all_can_hear()) {
    unheard_since_.reset();
  } else if (!unheard_since_) {
    unheard_since_ = heard_until_;
  }
  const std::string why = trouble();
  const bool has_told = std::exchange(has_told_of_unheard_, !why.empty());
  LOG_IF(WARNING, !has_told && !why.empty())
      << "hot reads of backend " << inbox_.description() << " are shared and not cached: " << why;
}

std::string Presence::trouble() const {
  if (!refusal_.empty()) return "it won't let heatsink count the instances: " + refusal_;
  if (absent_since_ && host_.clock.now() - *absent_since_ > kPatience)
    return "heatsink can't count the instances, so it also holds each write's reply for 225 ms: " +
           last_error_;
  if (!unheard_since_ || heard_until_ - *unheard_since_ < 2 * kChannelReview) return "";
  return concat({"not all of its ", std::to_string(present_),
                 " instances are on the channel for leases, which needs Redis 7",
                 " and the rights to SSUBSCRIBE, SPUBLISH and PUBSUB on ", kLeaseChannels, ":*"});
}

void Presence::greet() {
  if (!has_company() || !guard_is_on("a newcomer ends all leases")) return settle();
  if (all_can_hear()) return publish({Message::Type::kJoin}, [this](size_t) { settle(); });
  // If even this is refused, the others' next heartbeats will count it.
  ask(resp::command({"PUBLISH", kCounted, "join"}),
      [this](std::string_view /*reply*/) { settle(); });
}

void Presence::settle() {
  if (must_greet_) return;
  settled_from_ =
      guard_is_on("a newcomer waits for a term") ? host_.clock.now() + kHeardByAll : Time();
  if (!is_asking_) plan(std::min(due_, settled_from_));
}

void Presence::lose_standing() {
  must_greet_ = true;
  settled_from_ = Time::max();
  standing_until_ = Time();
  host_.on_progress();
}

bool Presence::is_catching_up(Time now) const {
  if (is_failing_ || is_silent() || !refusal_.empty()) return false;
  // After a long stall, holders have stopped waiting for this instance to hear of their leases.
  return heard_until_ < settled_from_ || now > heard_until_ + 2 * kLongestIdlePeriod;
}

void Presence::note_absence(std::string_view why) {
  last_error_ = printable(why);
  if (!absent_since_) absent_since_ = host_.clock.now();
}

void Presence::on_error(std::string_view error) {
  note_absence(resp::is_error(error) ? resp::first_line(error) : "it is a replica");
  is_failing_ = true;
  const bool is_refused = resp::is_error(error) && backend::is_refusal(error);
  if (is_refused) set_refusal(resp::first_line(error));
  plan(host_.clock.now() + (is_refused ? kRetryAfterRefusal : kRetryAfterError));
  host_.on_progress();
}

void Presence::set_refusal(std::string_view error) {
  if (error.empty() && refusal_.empty()) return;
  LOG_IF(INFO, error.empty()) << "backend " << inbox_.description()
                              << " now lets heatsink count the other instances";
  LOG_IF(WARNING, refusal_.empty())
      << "backend " << inbox_.description() << " won't let heatsink count the other instances, so "
      << "its hot reads are shared and not cached, and to other instances this one's writes are "
      << "outside writes. Allow SUBSCRIBE and PUBSUB on " << kLeaseChannels
      << ":*: " << printable(error);
  refusal_ = printable(error);
  lose_standing();
  if (!error.empty()) standing_until_ = Time::max();
}

void Presence::publish(Message message, std::function<void(size_t)> done) {
  while (message.keys.size() > kMostKeysInAMessage) {
    const auto rest = message.keys.end() - kMostKeysInAMessage;
    send(channel_, {message.type, message.number, {rest, message.keys.end()}}, {});
    message.keys.erase(rest, message.keys.end());
  }
  send(channel_, std::move(message), std::move(done));
}

void Presence::answer(const Message& message, Message::Type type) {
  send(channel_of(message.from), {type, message.number}, {});
}

void Presence::send(std::string_view channel, Message message, std::function<void(size_t)> done) {
  message.from = id_;
  for (uint64_t& key : message.keys) key = host_.hasher.to_common(key);
  ask(resp::command({"SPUBLISH", channel, encode(message)}),
      [this, done = std::move(done)](std::string_view reply) {
        if (reply.front() == ':') return done ? done(resp::number_in(reply)) : void();
        if (backend::is_refusal(reply)) barred_until_ = host_.clock.now() + kRetryToPublish;
        inbox_.close();
      });
}

void Presence::on_message(std::string_view channel, std::string_view bytes) {
  std::optional<Message> message = channel == kCounted ? std::nullopt : decode(bytes);
  const bool is_to_all = channel == kCounted || channel == channel_;
  if (!is_to_all && !(message && message->is_answer())) return;
  // Every member gets a message that can't be read, and every one treats it as a new member's
  // arrival.
  if (!message) message = {Message::Type::kJoin};
  if (message->type == Message::Type::kJoin && message->from != id_) {
    if (is_alone()) host_.drop_replies(std::nullopt);
    alone_from_ = Time::max();
    present_ = std::max<size_t>(present_, 2);
  }
  for (uint64_t& key : message->keys) key = host_.hasher.from_common(key);
  listener_.on_message(*message);
}

void Presence::on_unsubscribed(std::string_view channel) {
  if (channel == channel_) inbox_.close();
}

void Presence::on_closed(std::string_view why, bool is_refusal) {
  note_absence(why);
  const Time now = host_.clock.now();
  const bool was_working = heard_until_ >= settled_from_;
  if (is_alone()) host_.drop_replies(std::nullopt);
  session_ = std::make_shared<bool>();
  channel_.clear();
  is_subscribed_ = false;
  present_ = 0;
  heard_until_ = Time();
  alone_from_ = Time::max();
  unheard_since_.reset();
  is_failing_ = !was_working;
  if (refusal_.empty()) lose_standing();
  if (is_refusal) set_refusal(why);
  plan(now + (is_refusal ? kRetryAfterRefusal : was_working ? Millis(0) : kRetryAfterError));
  listener_.on_absent();
  host_.on_progress();
}

}  // namespace heatsink::lease
