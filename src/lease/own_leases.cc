#include "heatsink/lease/own_leases.h"

#include <algorithm>

namespace heatsink::lease {
namespace {

constexpr Seconds kUnusedFor{3};
constexpr Millis kSweepPeriod{250};
// A key that others write over 50 times a second, beyond a burst of 32, gives its lease up for 5 s.
constexpr Millis kCostOfAWrite{20};
constexpr Duration kMostOwed = 32 * kCostOfAWrite;
constexpr Seconds kRestAfterWrites{5};
// Every member answers every announcement, so larger groups announce less often.
constexpr Millis kPauseForEachMember{20};
constexpr size_t kMostWriters = 1024;

}  // namespace

bool OwnLeases::covers(uint64_t key) {
  auto found = leases_.find(key);
  if (found == leases_.end()) {
    if (leases_.size() >= kMost) host_.on_overflow();
    if (leases_.size() >= kMost || !presence_.all_can_hear()) return false;
    found = leases_.try_emplace(key).first;
    wanted_.push_back(key);
  }
  Lease& lease = found->second;
  lease.asked_at = host_.clock.now();
  return lease.state == Lease::State::kHeld &&
         (lease.writers.empty() || !guard_is_on("no fill until the write is done"));
}

void OwnLeases::on_message(const Message& message) {
  using enum Message::Type;
  if (message.from == presence_.id()) return;
  if (message.type == kWrite) on_write(message);
  if (message.type == kJoin) quit({});
  if (message.type == kEvict && message.number == presence_.id() &&
      guard_is_on("an evicted holder quits"))
    quit(kPatience);
  if (message.type == kLeaseHeard && announcement_ && message.number == announcement_->number)
    --announcement_->answers_due;
  if (message.type != kDone) return;
  for (const uint64_t key : message.keys) {
    if (const auto found = leases_.find(key); found != leases_.end())
      std::erase(found->second.writers, message.from);
  }
}

void OwnLeases::on_write(const Message& notice) {
  const Time now = host_.clock.now();
  // A distant holder slows its writers down, and they might then never reach that rate.
  const Duration cost = std::max<Duration>(kCostOfAWrite, 4 * presence_.round_trip());
  bool is_awaited = false;
  KeyHashes given_up;
  for (const uint64_t key : notice.keys) {
    const auto found = leases_.find(key);
    if (found == leases_.end() || !found->second.is_known_to_others()) continue;
    Lease& lease = found->second;
    is_awaited = true;
    if (guard_is_on("a notice ends replies")) host_.drop_replies(key);
    if (lease.writers.empty()) lease.written_since = now;
    if (std::ranges::count(lease.writers, notice.from) == 0) lease.writers.push_back(notice.from);
    lease.paid_until = std::max(lease.paid_until, now) + cost;
    if (lease.paid_until <= now + kMostOwed && lease.writers.size() < kMostWriters) continue;
    lease = {.state = Lease::State::kResting, .paid_until = now + kRestAfterWrites};
    given_up.push_back(key);
  }
  if (is_awaited) presence_.answer(notice, Message::Type::kWriteHeard);
  if (!given_up.empty()) presence_.publish({Message::Type::kRelease, 0, std::move(given_up)});
}

// Waiting out the time is enough to keep an acknowledged write from being hidden. The members'
// answers also show that no write is under way unannounced, which one reader might see before
// another.
bool OwnLeases::has_taken_effect(const Announcement& announcement) const {
  if (announcement.published == Time::max()) return false;
  const Duration waited = presence_.heard_until() - announcement.published;
  return (waited >= kHeardByAll || !guard_is_on("a lease waits for a term")) &&
         (announcement.answers_due <= 0 || waited >= kPatience ||
          !guard_is_on("a lease waits for answers"));
}

void OwnLeases::on_heartbeat() {
  if (!presence_.all_can_hear()) return quit({});
  if (announcement_ && has_taken_effect(*announcement_)) {
    for (const uint64_t key : announcement_->keys) {
      const auto found = leases_.find(key);
      if (found != leases_.end() && found->second.state == Lease::State::kAnnounced)
        found->second.state = Lease::State::kHeld;
    }
    announcement_.reset();
  }
  const Time now = host_.clock.now();
  if (now >= sweep_at_) sweep();
  if (!announcement_ && !wanted_.empty() && now >= announce_at_ && presence_.has_company() &&
      now < presence_.term_end())
    announce();
}

void OwnLeases::announce() {
  const auto rest = wanted_.end() - std::min<ptrdiff_t>(std::ssize(wanted_), kMostKeysInAMessage);
  announcement_ = {++announcements_, {rest, wanted_.end()}};
  wanted_.erase(rest, wanted_.end());
  for (const uint64_t key : announcement_->keys) leases_.at(key).state = Lease::State::kAnnounced;
  has_announced_ = true;
  announce_at_ = host_.clock.now() + kPauseForEachMember * presence_.instances();
  presence_.publish({Message::Type::kLease, announcements_, announcement_->keys},
                    [this, number = announcements_](size_t members) {
                      if (!announcement_ || announcement_->number != number) return;
                      announcement_->published = host_.clock.now();
                      announcement_->answers_due += static_cast<int64_t>(members) - 1;
                    });
}

// A writer may have died before it was done. If it is alive, it answers a new lease with a new
// notice.
void OwnLeases::sweep() {
  const Time now = host_.clock.now();
  sweep_at_ = now + kSweepPeriod;
  KeyHashes released;
  std::erase_if(leases_, [&](const auto& entry) {
    const auto& [key, lease] = entry;
    if (lease.state == Lease::State::kResting) return now >= lease.paid_until;
    const bool is_stuck = !lease.writers.empty() && now - lease.written_since > kPatience;
    if (lease.state != Lease::State::kHeld || (!is_stuck && now - lease.asked_at < kUnusedFor))
      return false;
    // Drop the replies, or a later lease would bring back one from before a SWAPDB.
    if (!presence_.is_alone()) host_.drop_replies(key);
    released.push_back(key);
    return true;
  });
  if (!released.empty()) presence_.publish({Message::Type::kRelease, 0, std::move(released)});
}

void OwnLeases::quit(Duration rest) {
  if (has_announced_) presence_.publish({Message::Type::kQuit});
  forget();
  announce_at_ = std::max(announce_at_, host_.clock.now() + rest);
}

void OwnLeases::forget() {
  if (std::exchange(has_announced_, false)) host_.drop_replies(std::nullopt);
  leases_.clear();
  wanted_.clear();
  announcement_.reset();
}

}  // namespace heatsink::lease
