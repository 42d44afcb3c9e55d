#include "heatsink/proxy/schedule/fair_queue.h"

namespace heatsink::proxy {
namespace {

// Clients that have hung up are charged this many times their cost. They may still be reading, so
// they must not starve.
constexpr int kLeaversSurcharge = 8;
constexpr int kFreePartOfMultiplexed = 20;
// How far a sender's light runs may get ahead of the turns. A run goes only if many times its own
// cost of that lead is left, so the larger runs always leave room for the smallest.
constexpr Millis kMostLightLead{4};
constexpr int kLeadNeededPerCost = 24;

// Nothing can pass a request once it runs. So among one sender's connections, the part of a run
// beyond its first millisecond counts twice, and work that comes in small pieces gets ahead.
Duration with_surcharge(Duration run) { return run + std::max<Duration>(run - Millis(1), {}); }

}  // namespace

FairQueue::AccountPtr FairQueue::find(uint64_t client) const {
  const auto found = accounts_.find(client);
  return found != accounts_.end() ? found->second : nullptr;
}

FairQueue::AccountPtr FairQueue::account_of(uint64_t client, Time now) {
  AccountPtr& account = accounts_[client];
  if (!account) account = make_pooled<Account>();
  account->last_needed = now;
  return account;
}

void FairQueue::name(Account& account, uint64_t sender) {
  if (!account.waiters.empty() || (account.sender && account.sender->id == sender)) return;
  std::shared_ptr<Sender>& known = senders_[sender];
  if (!known) known = make_pooled<Sender>(Sender{sender});
  account.sender = known;
  account.share.charge = {};
}

void FairQueue::forget_unneeded_since(Time time) {
  std::erase_if(accounts_, [time](const auto& entry) {
    return entry.second.use_count() == 1 && entry.second->last_needed < time;
  });
  std::erase_if(senders_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

void FairQueue::add(Waiter& waiter, AccountPtr account) {
  waiter.queue_ = this;
  waiter.place_ = account->waiters.insert(account->waiters.end(), &waiter);
  account->sender->connections_waiting.enter(*account);
  senders_waiting_.enter(*account->sender);
  waiter.account_ = std::move(account);
  ++size_;
}

void FairQueue::remove(Waiter& waiter) {
  Account& account = *waiter.account_;
  waiter.queue_ = nullptr;
  --size_;
  (std::exchange(waiter.is_set_aside_, false) ? set_aside_ : account.waiters).erase(waiter.place_);
  if (account.waiters.empty()) account.sender->connections_waiting.leave(account);
  if (account.sender->connections_waiting.empty()) senders_waiting_.leave(*account.sender);
}

FairQueue::Waiter* FairQueue::first(bool spares_blocked) {
  while (!empty()) {
    Sender& sender = senders_waiting_.first();
    Waiter& waiter = *sender.connections_waiting.first().waiters.front();
    if (sender.id != kLeavers && waiter.has_hung_up() && waiter.account_->waiters.size() == 1) {
      remove(waiter);
      name(*waiter.account_, kLeavers);
      add(waiter, waiter.account_);
    } else if (spares_blocked && waiter.is_blocked()) {
      remove(waiter);
      waiter.queue_ = this;
      waiter.is_set_aside_ = true;
      waiter.place_ = set_aside_.insert(set_aside_.end(), &waiter);
      ++size_;
    } else {
      return &waiter;
    }
  }
  return nullptr;
}

void FairQueue::take_back_blocked() {
  while (!set_aside_.empty()) {
    Waiter& waiter = *set_aside_.front();
    remove(waiter);
    add(waiter, waiter.account_);
  }
}

void FairQueue::grant_multiplexed(Account& account, Time now) {
  const Duration passed =
      std::min<Duration>(now - std::exchange(account.last_grant, now), Seconds(1));
  account.sender->connections_waiting.grant(account, passed / kFreePartOfMultiplexed);
}

void FairQueue::begin_turn(Account& account) {
  account.sender->connections_waiting.begin_turn(account);
  senders_waiting_.begin_turn(*account.sender);
}

void FairQueue::charge(Account& account, Duration from, Duration to) {
  Sender& sender = *account.sender;
  sender.connections_waiting.charge(account, with_surcharge(to) - with_surcharge(from));
  const Duration time = to - from;
  senders_waiting_.charge(sender, sender.id == kLeavers ? kLeaversSurcharge * time : time);
}

bool FairQueue::may_skip_turn(const Account& account, Duration time) const {
  return empty() || account.sender->light_charge + kLeadNeededPerCost * time <=
                        senders_waiting_.served() + kMostLightLead;
}

void FairQueue::skip_turn(Account& account, Duration time) {
  if (empty()) return;
  Sender& sender = *account.sender;
  sender.light_charge = std::max(sender.light_charge, senders_waiting_.served()) + 2 * time;
  senders_waiting_.charge(sender, time);
}

}  // namespace heatsink::proxy
