#include "heatsink/proxy/schedule/window.h"

#include "heatsink/hot/hks_map.h"
#include "heatsink/hot/request_cost.h"

namespace heatsink::proxy {
namespace {

constexpr Micros kBeyondRoundTrip{1000};
constexpr Micros kWideBeyondRoundTrip{4000};  // For cheap requests, if Width allows it.
// Once the wider window is full, this much of it must be free before more is sent. Otherwise each
// run would take a system call of its own, in heatsink and in Redis.
constexpr Micros kWideBatch{2000};
constexpr Micros kCostly{static_cast<int>(hot::kCostlyMicros)};
constexpr size_t kMostBytesInFlight = size_t{4} << 20;
constexpr Micros kRunLength{250};
// A light run goes only if several times its own cost is free in the light runs' window, so the
// larger ones always leave room for the smallest.
constexpr Micros kLongestLightRun{125};
constexpr int kLightHeadroom = 4;

// A run is sent this long before Redis is expected to be ready for it.
constexpr Micros kLead{100};
// What Redis spends on a run outside its TIMEs, in reading and writing the socket.
constexpr Micros kSocketWork{15};
constexpr Micros kLongRun{1000};
// Redis answers all that arrives together at once. So a long run is held this much longer, or the
// replies before it would wait for it.
constexpr Micros kLongRunLag{50};
// How long a client takes to send more once it has replies. Redis stands idle meanwhile, so only a
// request that is many times as long waits for that.
constexpr Micros kSequelDelay{150};
constexpr int kWorthAPause = 10;
constexpr Millis kOverdueAfter{10};

// Where others keep Redis waiting too, the window is at least this fraction of that wait. So our
// clients aren't starved by those who go around us, and several instances don't outbid each other.
constexpr int kLeastShare = 8;

// Redis has a queue if runs were late for this much of a slice.
constexpr Millis kLateForContention{20};
constexpr Seconds kContendedFor{1};
constexpr Seconds kAccountKeptFor{2};
constexpr size_t kNotableReplyBytes = 4096;

Duration total_of(const Demand& demand) {
  return demand.first * static_cast<int64_t>(demand.requests);
}

}  // namespace

void Run::on_time(std::optional<Micros> time) {
  if (++times_heard_ == 1) {
    began_ = time;
  } else {
    if (began_ && time) redis_time_ = std::max<Duration>(*time - *began_, Duration::zero());
    window_.release(*this);  // The shard has done its part, whatever else the requests wait for.
  }
  if (--owed_ == 0) end();
}

[[gnu::noinline]] void Run::end() { window_.end(*this); }

bool Window::is_wide_for(Duration cost) const {
  return cost < kCostly && width_.is_wide(clock_.now());
}

Duration Window::length(bool is_wide) const {
  return std::max(round_trip_ + (is_wide ? kWideBeyondRoundTrip : kBeyondRoundTrip),
                  least_wait_before_ / kLeastShare);
}

// When a run that opens with a request of this cost may be sent. Time::max() means that a reply
// must come first. Runs are spaced by what they cost: if a whole window arrived together, Redis
// would answer it together, and then stand idle for a round trip.
Time Window::room_at(Duration cost) const {
  // A client may be unable to send the rest of its pipeline until it has some replies. It would
  // then wait out a whole long request each time, so a long request pauses a moment to let it ask
  // for its turn.
  if (cost >= std::max<Duration>(kLongRun, kWorthAPause * (round_trip_ + kSequelDelay))) {
    if (runs_with_sequels_ > 0) return Time::max();
    if (sequel_due_ > clock_.now()) return sequel_due_;
  }
  if (in_flight_ == light_in_flight_) return {};
  const bool is_wide = is_wide_for(cost);
  const Duration most = length(is_wide) - (is_wide && is_draining_ ? kWideBatch : Micros());
  if (in_flight_ >= most || bytes_in_flight_ >= kMostBytesInFlight) return Time::max();
  if (is_wide) return {};
  return cost >= kLongRun ? busy_until_ + kLongRunLag : busy_until_ - kLead - lateness_;
}

bool Window::has_room(Duration cost) const {
  if (waiting() > 0) return false;
  const Time room = room_at(cost);
  // With no queue, cheap requests are not worth spacing.
  return cost < kCostly ? room != Time::max() : room <= clock_.now();
}

const Habits* Window::habits_of(uint64_t client) const {
  const FairQueue::AccountPtr account = queue_.find(client);
  return account ? &account->habits : nullptr;
}

Window::Admission Window::admit(const Demand& demand) {
  const Duration total = total_of(demand);
  if (!demand.is_guess && in_flight_ > Duration::zero())
    width_.on_demand_while_busy(total, clock_.now());
  if (has_room(demand.first)) return Admission::kTurn;
  if (total > kLongestLightRun || light_in_flight_ + kLightHeadroom * total >
                                      kLightHeadroom * kLongestLightRun + round_trip_ / 2)
    return Admission::kWait;
  if (queue_.empty()) return Admission::kLight;
  // Among equals no one is light. Each that went ahead would only lengthen the others' wait.
  return width_.is_below_a_turn(total) && queue_.may_skip_turn(*account_for(demand), total)
             ? Admission::kLight
             : Admission::kWait;
}

FairQueue::AccountPtr Window::account_for(const Demand& demand) {
  FairQueue::AccountPtr account = queue_.account_of(demand.client, clock_.now());
  queue_.name(*account, demand.sender);
  return account;
}

void Window::note_contention() {
  is_contended_ = true;
  last_contended_ = clock_.now();
}

void Window::enqueue(FairQueue::Waiter& waiter, const Demand& demand) {
  note_contention();
  waiter.forecast = demand.first;
  const bool was_empty = queue_.empty();
  FairQueue::AccountPtr account = account_for(demand);
  if (!was_empty && queue_.is_owed_time(*account)) width_.on_sender_held_back(clock_.now());
  queue_.add(waiter, std::move(account));
  if (was_empty || in_flight_ < length(true)) ring_at_({});
}

FairQueue::Waiter* Window::next() {
  if (queue_.empty()) return nullptr;
  write_off_overdue();
  // A loop that is too busy to give turns on time must send more in each.
  if (turn_due_ <= clock_.now()) {
    const Duration late = clock_.now() - std::exchange(turn_due_, Time::max());
    lateness_ += (std::min(late, length(false)) - lateness_) / 4;
  }
  const bool is_free = free_turns_ > 0;
  FairQueue::Waiter* waiter = queue_.first(!is_free && !overdue_.empty());
  if (waiter == nullptr) return nullptr;
  if (const Time room = room_at(waiter->forecast); !is_free && room > clock_.now()) {
    turn_due_ = room;
    ring_at_(std::min(room, clock_.now() + kOverdueAfter));
    return nullptr;
  }
  note_contention();
  queue_.remove(*waiter);
  free_turns_ = std::min(free_turns_ - (is_free ? 1 : 0), queue_.size());
  return waiter;
}

void Window::let_all_through() {
  queue_.take_back_blocked();
  free_turns_ = queue_.size();
  if (free_turns_ > 0) ring_at_({});
}

Run& Window::open(const Demand& demand, Admission admission) {
  const bool is_light = admission == Admission::kLight;
  Run& run = runs_.emplace_back(*this, shard_, demand, is_light ? kLongestLightRun : kRunLength,
                                clock_.now());
  run.place_ = std::prev(runs_.end());
  run.is_light_ = is_light;
  if (!is_contended_) {
    if (queue_.has_accounts()) run.account_ = queue_.find(demand.client);
    return run;
  }
  run.is_charged_ = true;
  run.account_ = account_for(demand);
  if (demand.is_multiplexed) queue_.grant_multiplexed(*run.account_, clock_.now());
  if (!is_light) queue_.begin_turn(*run.account_);
  return run;
}

bool Window::wants_timing(Run& run, const Demand& demand) const {
  return run.is_measured_ =
             is_contended_ && run.account_->habits.is_due_for_timing(demand.kind, total_of(demand));
}

void Window::close(Run& run) {
  run.forecast_ -= run.left_;
  run.expected_reply_bytes_ *= run.requests_[0] + run.requests_[1];
  run.ahead_ = in_flight_;
  run.holds_room_ = true;
  run.has_sequel_ = !run.is_light_ && run.demanded_ > run.requests_[0] + run.requests_[1];
  runs_with_sequels_ += run.has_sequel_ ? 1 : 0;
  in_flight_ += run.forecast_;
  is_draining_ = in_flight_ >= length(true);
  bytes_in_flight_ += run.request_bytes_ + run.expected_reply_bytes_;
  if (run.is_light_) {
    light_in_flight_ += run.forecast_;
  } else {
    width_.on_turn(run.forecast_, kRunLength);
  }
  busy_until_ = std::max(busy_until_, run.sent_) + run.forecast_ +
                (run.is_charged_ && !run.is_light_ ? kSocketWork : Micros());
  if (run.is_charged_)
    run.is_light_ ? queue_.skip_turn(*run.account_, run.forecast_)
                  : queue_.charge(*run.account_, {}, run.forecast_);
  if (--run.owed_ == 0) end(run);
}

void Window::release(Run& run) {
  if (!std::exchange(run.holds_room_, false)) return;
  in_flight_ -= run.forecast_;
  bytes_in_flight_ -= run.request_bytes_ + run.expected_reply_bytes_;
  if (run.is_light_) light_in_flight_ -= run.forecast_;
  if (run.has_sequel_) {
    --runs_with_sequels_;
    sequel_due_ = clock_.now() + kSequelDelay;
  }
  busy_until_ = std::min(busy_until_, clock_.now() + in_flight_);
  if (!queue_.empty()) ring_at_({});
}

void Window::write_off_overdue() {
  while (!runs_.empty()) {
    Run& run = runs_.front();
    if (clock_.now() < run.sent_ + 2 * (length(false) + run.ahead_ + run.forecast_) + kOverdueAfter)
      return;
    release(run);
    run.is_overdue_ = true;
    overdue_.splice(overdue_.end(), runs_, run.place_);
  }
}

void Window::end(Run& run) {
  release(run);
  const Duration elapsed = clock_.now() - run.sent_;
  if (run.is_lost_) {
    // Let all go: otherwise each would wait for the one before it to time out.
    if (elapsed >= timeout_ / 2) let_all_through();
  } else {
    note_lateness(run, elapsed);
    const size_t requests = run.requests_[0] + run.requests_[1];
    if (run.reply_bytes_ >= std::max<size_t>(hot::kCostlyBytes, kNotableReplyBytes * requests))
      run.account_ = queue_.account_of(run.client_, clock_.now());
    if (run.account_) settle(run, elapsed);
  }
  if (!run.is_overdue_) return void(runs_.erase(run.place_));
  // Blocked waiters are looked at again once in a tick, or as soon as all is well.
  overdue_.erase(run.place_);
  if (!overdue_.empty()) return;
  queue_.take_back_blocked();
  if (!queue_.empty()) ring_at_({});
}

// Requests that cost more than their forecasts can queue at Redis though none waits here.
void Window::note_lateness(const Run& run, Duration elapsed) {
  if (run.ahead_ == Duration::zero() || elapsed < 2 * length(is_wide_for({}))) return;
  late_in_slice_ += clock_.now() - std::max(run.sent_, std::exchange(late_until_, clock_.now()));
  if (late_in_slice_ >= kLateForContention) note_contention();
}

void Window::settle(Run& run, Duration elapsed) {
  Habits& habits = run.account_->habits;
  habits.learn_size(run.requests_, run.reply_bytes_);
  if (!run.is_charged_) return;

  const Duration moving = time_to_move(run.request_bytes_ + run.reply_bytes_);
  Duration cost = std::min(run.forecast_, elapsed);
  if (run.redis_time_) {
    cost = std::min(*run.redis_time_, elapsed) + moving;
    least_wait_ = std::min(least_wait_, std::max(elapsed - cost, Duration::zero()));
  } else if (run.is_measured_ && !run.is_overdue_) {
    // Without TIME, the wait is shared out among what was in flight, as the forecasts were.
    const double share =
        to_seconds(run.forecast_) / to_seconds(run.forecast_ + run.ahead_ + Duration(1));
    cost = std::max(std::chrono::ceil<Duration>((elapsed - round_trip_) * share), moving);
  }
  if (run.is_measured_ && (run.redis_time_ || !run.is_overdue_)) {
    habits.learn_time(run.kind_, run.requests_, cost - moving);
    cost = run.requests_[1] > 0 ? habits.fair_cost(run.forecast_, cost)
                                : habits.usual_time(run.requests_[0]) + moving;
  }
  queue_.charge(*run.account_, run.forecast_, cost);
}

void Window::tick(Duration round_trip, Duration timeout) {
  round_trip_ = round_trip;
  timeout_ = timeout;
  late_in_slice_ = {};
  is_contended_ = is_contended_ && clock_.now() - last_contended_ < kContendedFor;
  if (++ticks_ % hot::kSlices == 0) {
    least_wait_before_ = least_wait_ == Duration::max() ? Duration::zero() : least_wait_;
    least_wait_ = Duration::max();
  }
  write_off_overdue();
  queue_.take_back_blocked();
  if (!queue_.empty()) ring_at_({});
}

void Window::forget_idle_clients() { queue_.forget_unneeded_since(clock_.now() - kAccountKeptFor); }

}  // namespace heatsink::proxy
