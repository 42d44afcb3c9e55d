#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "heatsink/base/pool.h"
#include "heatsink/base/time.h"

namespace heatsink::proxy {

// Gives turns to the member that has been charged least, by start-time fair queuing. Each member
// has a Share called `share`.
template <typename Member>
class Turns {
  using Order = std::multimap<Duration, Member*, std::less<>,
                              PoolAllocator<std::pair<const Duration, Member*>>>;

 public:
  struct Share {
    Duration charge{};
    Duration granted{};                             // Credit that pays for the next charges.
    std::optional<typename Order::iterator> place;  // Set while the member waits.
  };

  bool empty() const { return order_.empty(); }
  Member& first() const { return *order_.begin()->second; }
  // The charge of the member whose turn came last, as it was before that turn.
  Duration served() const { return served_; }
  // Whether the member is so far behind the others that it can't save up all that it is owed.
  bool is_owed_time(const Member& member) const {
    return member.share.charge < served_ - kMostCredit;
  }

  void enter(Member& member) {
    if (member.share.place) return;
    catch_up(member);
    member.share.place = order_.emplace(member.share.charge, &member);
  }
  void leave(Member& member) {
    if (member.share.place) order_.erase(*std::exchange(member.share.place, std::nullopt));
  }
  void begin_turn(Member& member) {
    catch_up(member);
    served_ = std::max(served_, member.share.charge);
  }
  // The amount may be negative.
  void charge(Member& member, Duration amount) {
    const bool waits = member.share.place.has_value();
    leave(member);
    if (amount > Duration::zero()) catch_up(member);
    const Duration prepaid = std::clamp(amount, Duration::zero(), member.share.granted);
    member.share.granted -= prepaid;
    member.share.charge += amount - prepaid;
    if (waits) enter(member);
  }

  void grant(Member& member, Duration amount) {
    member.share.granted = std::min<Duration>(member.share.granted + amount, kMostGranted);
  }

 private:
  static constexpr Millis kMostGranted{5};
  // The most credit that a member can save up by being idle. It lets a newcomer go ahead of a round
  // of heavy members.
  static constexpr Micros kMostCredit{500};

  void catch_up(Member& member) const {
    member.share.charge = std::max<Duration>(member.share.charge, served_ - kMostCredit);
  }

  Order order_;
  Duration served_{};
};

}  // namespace heatsink::proxy
