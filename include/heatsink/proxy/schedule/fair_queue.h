// Who goes next at one shard: the sender that has been charged least for the shard's time and, of
// that sender's connections, the one that has. So a sender gains nothing by opening more of them.
#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "heatsink/proxy/schedule/habits.h"
#include "heatsink/proxy/schedule/turns.h"

namespace heatsink::proxy {

class FairQueue {
  struct Sender;

 public:
  // All clients that have hung up count as this one sender, whose share is small.
  static constexpr uint64_t kLeavers = 1;

  class Waiter;
  using Waiters = std::list<Waiter*, PoolAllocator<Waiter*>>;

  // What one connection has been charged.
  struct Account {
    Habits habits;
    Time last_needed;
    Time last_grant;
    Turns<Account>::Share share;
    std::shared_ptr<Sender> sender;  // Null until it has been named.
    Waiters waiters;
  };
  using AccountPtr = std::shared_ptr<Account>;

  // A request that waits. It leaves the queue if it is destroyed.
  class Waiter {
   public:
    Waiter(const Waiter&) = delete;
    Waiter& operator=(const Waiter&) = delete;

    virtual bool has_hung_up() const = 0;
    // Whether its connection to the shard has stopped answering.
    virtual bool is_blocked() const = 0;

    Duration forecast{};

   protected:
    Waiter() = default;
    ~Waiter() {
      if (queue_ != nullptr) queue_->remove(*this);
    }

   private:
    friend FairQueue;
    FairQueue* queue_ = nullptr;
    AccountPtr account_;
    Waiters::iterator place_;
    bool is_set_aside_ = false;
  };

  bool has_accounts() const { return !accounts_.empty(); }
  // The connection's account, or null if it has none.
  AccountPtr find(uint64_t client) const;
  AccountPtr account_of(uint64_t client, Time now);
  // Says which sender the connection belongs to. It has no effect while the connection is waiting.
  void name(Account& account, uint64_t sender);
  void forget_unneeded_since(Time time);

  // empty() says whether no one could have a turn. The count of waiters includes those that are set
  // aside.
  bool empty() const { return senders_waiting_.empty(); }
  size_t size() const { return size_; }
  void add(Waiter& waiter, AccountPtr account);
  void remove(Waiter& waiter);
  // The waiter whose turn is next, or null. With `spares_blocked`, blocked waiters are set aside on
  // the way.
  Waiter* first(bool spares_blocked);
  void take_back_blocked();

  // The rest need an account that has been named.
  bool is_owed_time(const Account& account) const {
    return senders_waiting_.is_owed_time(*account.sender);
  }
  // A connection that carries many callers' requests doesn't slow down when it is made to wait, and
  // beside a large pool an even share would leave it ever further behind. So among its sender's
  // connections, it has a small part of the shard's time for nothing.
  void grant_multiplexed(Account& account, Time now);
  void begin_turn(Account& account);
  // Corrects the charge for one run, whose cost had been taken to be `from`.
  void charge(Account& account, Duration from, Duration to);
  // A light run may go without a turn. While others wait, a sender may use up to half of its share
  // that way.
  bool may_skip_turn(const Account& account, Duration time) const;
  void skip_turn(Account& account, Duration time);

 private:
  struct Sender {
    uint64_t id;
    Turns<Sender>::Share share = {};
    Turns<Account> connections_waiting = {};
    Duration light_charge{};
  };
  template <typename T>
  using ById =
      std::unordered_map<uint64_t, std::shared_ptr<T>, std::hash<uint64_t>, std::equal_to<>,
                         PoolAllocator<std::pair<const uint64_t, std::shared_ptr<T>>>>;

  ById<Account> accounts_;
  ById<Sender> senders_;
  Turns<Sender> senders_waiting_;
  Waiters set_aside_;
  size_t size_ = 0;
};

}  // namespace heatsink::proxy
