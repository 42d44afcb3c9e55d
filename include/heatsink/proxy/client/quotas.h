#pragma once

#include <list>
#include <set>
#include <string_view>
#include <vector>

#include "heatsink/command/call.h"
#include "heatsink/config/quota.h"
#include "heatsink/net/loop.h"
#include "heatsink/report/snapshot.h"

namespace heatsink::proxy {

class Client;

constexpr std::string_view kBanError =
    "-THROTTLED this command is refused by a quota whose limit_qps is 0\r\n";

// Holds clients to the quotas. It exists only while the settings have some.
//
// - A request is judged before it is taken from its client's input. So one that waits holds nothing
//   that another client could need, and keeps its place among its own client's requests.
// - A request passes its quotas one at a time, the strictest first. While it waits for one, it
//   takes nothing from the wider ones, which other clients share.
// - The connections that wait for one quota take turns. One that has hung up runs all that it has
//   left in its next turn, on credit. So its writes come before those that its application sends
//   again on a new connection.
class Quotas {
  struct Gate;

 public:
  enum class Verdict : uint8_t { kGo, kWait, kBanned };

  // What is kept for one client, for as long as it has the same name and user.
  class Seat {
   public:
    Seat(Quotas& quotas, Client& client);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

    // After kWait the client is parked, and is to offer the same call when it is woken. A
    // transaction's call may run in any database that an earlier one has `selected`.
    Verdict admit(const command::Call& call, const std::set<int>& selected);
    // Whether its client hung up while a request waited.
    bool is_abandoned() const { return is_abandoned_; }

   private:
    friend Quotas;

    Quotas& quotas_;
    Client& client_;
    std::vector<Gate*> gates_;  // Those that select this client, the strictest first.
    size_t passed_ = 0;         // How many of the gates the call in hand has passed.
    std::optional<std::list<Seat*>::iterator> place_;
    bool is_abandoned_ = false;
  };

  Quotas(net::Loop& loop, const std::vector<config::Quota>& quotas,
         report::ProxyCounters& counters);

  bool has(const std::vector<config::Quota>& quotas) const;
  // From now on no request waits for a quota. Bans still hold.
  void stop_pacing();
  // Call it once a slice.
  void close_excess_leavers(int64_t maxclients);
  std::vector<report::QuotaStatus> status() const;

 private:
  struct Gate {
    bool let_one_through(Time now, bool on_credit = false);

    config::Quota quota;
    Duration interval;
    Time next = {};  // When the next request may pass.
    std::list<Seat*> waiting = {};
    report::QuotaStatus status = {};
  };

  void ring_at(Time time);
  void give_turns();

  net::Loop& loop_;
  report::ProxyCounters& counters_;
  std::vector<Gate> gates_;
  net::Event timer_;
  Time timer_due_ = Time::max();
  Time last_turns_;
  Time next_sweep_;
};

}  // namespace heatsink::proxy
