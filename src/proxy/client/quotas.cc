#include "heatsink/proxy/client/quotas.h"

#include <algorithm>

#include "heatsink/proxy/client/client.h"

namespace heatsink::proxy {
namespace {

// This much of an unused rate is saved up, to make up for a late timer or a client's round trip.
constexpr Millis kMostSavedUp{50};
// What a client sent before it hung up is still run. But a sender that times out and connects again
// must not fill maxclients that way.
constexpr size_t kMostLeaversWaiting = 1024;
// The pause between looks for leavers, for each waiter, so that looking takes little time.
constexpr Micros kSweepPerWaiter{50};

}  // namespace

bool Quotas::Gate::let_one_through(Time now, bool on_credit) {
  if (next > now && !on_credit) return false;
  next = std::max(next, now - kMostSavedUp) + interval;
  ++status.passed;
  return true;
}

Quotas::Seat::Seat(Quotas& quotas, Client& client) : quotas_(quotas), client_(client) {
  for (Gate& gate : quotas.gates_) {
    // Finding a client's address takes a system call.
    const auto from = gate.quota.host ? std::optional(client.endpoint()) : std::nullopt;
    if (gate.quota.selects_sender(client.names().client, client.user(), from))
      gates_.push_back(&gate);
  }
  std::ranges::stable_sort(gates_, {}, [](const Gate* gate) { return gate->quota.limit_qps; });
}

Quotas::Seat::~Seat() {
  if (place_) gates_[passed_]->waiting.erase(*place_);
}

Quotas::Verdict Quotas::Seat::admit(const command::Call& call, const std::set<int>& selected) {
  for (; passed_ < gates_.size(); ++passed_) {
    Gate& gate = *gates_[passed_];
    if (!gate.quota.selects(call, client_.lane().db(), selected)) continue;
    const bool is_ban = gate.quota.limit_qps == 0;
    if (!is_ban && (gate.waiting.empty() || is_abandoned_) &&
        gate.let_one_through(quotas_.loop_.now(), is_abandoned_))
      continue;
    gate.status.last_held = client_.sender().party;
    if (is_ban) {
      ++gate.status.refused;
      passed_ = 0;
      return Verdict::kBanned;
    }
    ++gate.status.waits;
    place_ = gate.waiting.insert(gate.waiting.end(), this);
    client_.park(Caller::kQuota);
    quotas_.ring_at(gate.next);
    return Verdict::kWait;
  }
  passed_ = 0;
  return Verdict::kGo;
}

Quotas::Quotas(net::Loop& loop, const std::vector<config::Quota>& quotas,
               report::ProxyCounters& counters)
    : loop_(loop), counters_(counters), timer_(loop, [this] { give_turns(); }) {
  for (const config::Quota& quota : quotas)
    gates_.push_back({quota, Duration(Seconds(1)) / std::max<int64_t>(quota.limit_qps, 1)});
}

bool Quotas::has(const std::vector<config::Quota>& quotas) const {
  return std::ranges::equal(gates_, quotas, {}, &Gate::quota);
}

// The timer is coarse on purpose: at a high rate, each turn then lets many requests through.
void Quotas::ring_at(Time time) {
  if (time >= timer_due_) return;
  timer_due_ = time;
  timer_.start_after(std::max<Duration>(time - loop_.now(), Millis(1)));
}

void Quotas::give_turns() {
  timer_due_ = Time::max();
  last_turns_ = loop_.now();
  for (Gate& gate : gates_) {
    gate.status.waiting = gate.waiting.size();
    while (!gate.waiting.empty() && gate.let_one_through(loop_.now())) {
      Seat& seat = *gate.waiting.front();
      gate.waiting.pop_front();
      seat.place_.reset();
      ++seat.passed_;
      seat.client_.wake(Caller::kQuota);
      seat.is_abandoned_ = seat.client_.has_left();
      if (seat.is_abandoned_ && gate.interval > Duration::zero()) break;
    }
    if (!gate.waiting.empty()) ring_at(gate.next);
  }
}

void Quotas::stop_pacing() {
  for (Gate& gate : gates_) std::tie(gate.interval, gate.next) = std::pair(Duration(), Time());
  give_turns();
}

void Quotas::close_excess_leavers(int64_t maxclients) {
  const size_t most = std::min<size_t>(kMostLeaversWaiting, maxclients / 4);
  size_t waiting = 0;
  for (const Gate& gate : gates_) waiting += gate.waiting.size();
  if (waiting <= most || loop_.now() < next_sweep_) return;
  next_sweep_ = loop_.now() + kSweepPerWaiter * waiting;
  size_t leavers = 0;
  for (const Gate& gate : gates_) {
    for (const Seat* seat : gate.waiting) {
      if (!seat->client_.has_left() || ++leavers <= most) continue;
      ++counters_.overflows[report::Overflow::kQuotaQueue];
      seat->client_.kill();
    }
  }
}

std::vector<report::QuotaStatus> Quotas::status() const {
  std::vector<report::QuotaStatus> all;
  for (const Gate& gate : gates_) {
    // Those that have just been woken have yet to queue again.
    const uint64_t woken = loop_.now() - last_turns_ < kMostSavedUp ? gate.status.waiting : 0;
    all.emplace_back(gate.status).waiting = std::max<uint64_t>(gate.waiting.size(), woken);
  }
  return all;
}

}  // namespace heatsink::proxy
