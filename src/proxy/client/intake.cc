// How a Client turns its input into requests.

#include <glog/logging.h>

#include <string_view>
#include <utility>

#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/net/socket.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/report/overflows.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/request.h"
#include "heatsink/resp/request_scanner.h"

namespace heatsink::proxy {
namespace {

constexpr size_t kReadAheadBytes = size_t{64} << 10;
constexpr size_t kMostKeptDeepReads = 32;
// A write behind a read whose miss may be held waits for that read's reply. A pipeline pays for at
// most this many such round trips, and after that its misses are not held.
constexpr uint8_t kMostPausesForMisses = 2;
constexpr size_t kMostLookedThrough = 256;
constexpr Micros kWithinAPipeline{500};
constexpr size_t kMostUnreadBehindDeepReads = size_t{16} << 20;

bool may_be_a_pipeline(std::string_view input) {
  return !input.starts_with('*') ||
         input.substr(0, kReadAheadBytes).find('*', 1) != std::string_view::npos;
}

}  // namespace

// The usual request runs through one piece of code: all that this calls is inlined, except what
// is marked noinline. A request that isn't taken stays in the input, and is scanned again.
[[gnu::flatten]] size_t Client::on_input(std::string_view bytes) {
  using enum resp::RequestScanner::Status;
  stream_.schedule_flush();
  if (bytes.size() > input_left_) note_arrival();
  services_.last_input = last_input_ = services_.data.requests().clock.now();
  resp::ScanSpace& space = services_.scan_space;
  size_t used = 0;
  stalled_ = false;
  input_in_hand_ = bytes;
  if (!replies_.is_deep()) kept_deep_reads_ = 0;
  if (replies_.empty() && (trail.looks_ahead > 0 || lane_.track() == resp::Track::kMixed))
    choose_track(bytes);
  services_.data.begin_input(*this, bytes.size());
  while (used < bytes.size() && input_allowed_ > 0) {
    stalled_ = !can_take_request();
    if (stalled_) [[unlikely]]
      break;
    const auto [status, size] =
        scanner_.scan({bytes.data() + used, bytes.size() - used}, space, !needs_auth());
    if (status == kIncomplete) [[unlikely]]
      break;
    if (status == kMalformed) [[unlikely]] {
      refuse_input();
      break;
    }

    // The requests behind it that take() may take with it.
    const char* const end = bytes.data() + used + size;
    std::string_view behind(
        end, std::min<size_t>(bytes.end() - end,
                              std::max<int64_t>(input_allowed_ - static_cast<int64_t>(size), 0)));
    if (space.request.args.empty()) [[unlikely]]
      end_command();  // Redis counts a blank line as the command that CLIENT REPLY SKIP is for.
    if (space.request.args.empty() ||
        (replies_.is_deep() || deep_reads_ > 0 ? take_deep(space.request)
                                               : take(space.request, behind))) [[likely]] {
      const size_t taken = size + (behind.data() - end);
      used += taken;
      input_allowed_ -= static_cast<int64_t>(taken);
    } else if (parked_ == 0) {
      stalled_ = true;
      break;
    }
  }
  services_.data.end_input();
  input_in_hand_ = {};
  input_left_ = std::min<size_t>(bytes.size() - used, UINT32_MAX);
  return input_allowed_ > 0 ? used : bytes.size();
}

// The parts of one pipeline arrive together, unless we have held them back.
void Client::note_arrival() {
  if (replies_.empty() && input_left_ == 0) {
    was_pushed_back_ = false;
    trail.multiplexes -= trail.multiplexes > 0 ? 1 : 0;
  } else if (!was_pushed_back_ &&
             services_.data.requests().clock.now() - last_input_ > kWithinAPipeline) {
    trail.multiplexes = UINT8_MAX;
  }
}

// Shows `visit` the first calls in the input, for as long as it returns true.
void Client::look_through(std::string_view input, auto visit) {
  resp::ScanSpace& space = services_.scan_space;
  for (size_t requests = 0; !input.empty() && requests < kMostLookedThrough; ++requests) {
    const auto [status, size] =
        resp::RequestScanner().scan(input.substr(0, kReadAheadBytes), space, !needs_auth());
    if (status != resp::RequestScanner::Status::kComplete) return;
    input.remove_prefix(size);
    const auto args = space.request.args;
    const command::Spec* spec = args.empty() ? nullptr : services_.catalog.find(args);
    if (spec != nullptr && spec->accepts(args.size()) &&
        !visit(command::Call(*spec, space.request)))
      return;
  }
}

// A pipeline that changed tracks on its way would wait a round trip for that. Looking through it
// first costs a second scan, so that is done only for a client that is new or has lately mixed.
[[gnu::noinline]] void Client::choose_track(std::string_view input) {
  resp::Track need = resp::Track::kAside;
  if (trail.looks_ahead > 0 && may_be_a_pipeline(input)) {
    look_through(input, [&](const command::Call& call) {
      return (need = need | call.track()) != resp::Track::kMixed;
    });
    trail.looks_ahead = need == resp::Track::kMixed ? Trail::kLooksAhead : trail.looks_ahead - 1;
  }
  lane_.set_track(need == resp::Track::kAside ? resp::Track::kReads : need);
}

// A write waits for other instances. This announces the writes behind it too, which would otherwise
// each wait in turn.
void Client::announce_ahead(Request& write) {
  if (write.extras->claim_ahead || stream_.input().empty() || write.call().blocks()) return;
  hot::WrittenKeys keys;
  look_through(stream_.input(), [&](const command::Call& call) {
    for (size_t i = 0; i < call.key_count() && call.spec().changes_keys(); ++i)
      keys.hashes.push_back(services_.data.cache().hash_key(call.key(i)));
    return true;
  });
  write.extras->claim_ahead = std::make_unique<Leases::Claim>(
      services_.data.leases(), std::move(keys), PoolVector<routing::Place>());
}

void Client::take_more_input() {
  if (stalled_ && stream_.input_size() > 0) stream_.offer_buffered_input();
}

bool Client::can_take_request() {
  if (parked_ == 0) [[likely]]
    return replies_.has_room();
  if (replies_.empty()) settle();
  return parked_ == 0 && replies_.has_room();
}

// With nothing in flight, the client lets go of the connections that it no longer needs.
[[gnu::noinline]] void Client::settle() {
  parked_ &= ~kReplies;
  features_.end_those_over();
  if (!private_links_ || features_.any(Feature::kKeepsPrivateLinks)) return;
  private_links_->give_back();
  private_links_.reset();
  links_ = nullptr;
}

// The result has a spec if the request is for the data path, and nothing can object to it.
inline const command::PlainFinder::Found& Client::find_plain(const resp::Request& request) const {
  static constexpr command::PlainFinder::Found kNotPlain;
  if (!authenticated_ || features_.any(Feature::kSeesEveryCommand)) return kNotPlain;
  return services_.plain_finder.find(request);
}

inline void Client::begin_call(const command::Spec& spec) {
  ++services_.counters.requests;
  last_command_ = &spec;
  replies_.count_call(&spec);
}

// take(), take_any() and take_deep() return false if the request is to be offered again. This one
// also takes the rest of the request's streak, and removes that from `behind`.
inline bool Client::take(const resp::Request& request, std::string_view& behind) {
  const auto& [spec, opening] = find_plain(request);
  if (spec == nullptr || deferred_) [[unlikely]]
    return take_any(request);
  if (services_.screens_requests) [[unlikely]]
    return take_screened(*spec, request);
  begin_call(*spec);
  if (gone_ && spec->only_reads()) [[unlikely]]
    return true;
  uint64_t further = 0;
  const size_t counter = spec->counter;
  services_.data.serve(*this, command::Call(*spec, request),
                       [&, &alike = opening, &space = services_.scan_space] {
                         if (!replies_.has_room_in_streak()) return false;
                         const size_t size = resp::RequestScanner::scan_alike(alike, behind, space);
                         behind.remove_prefix(size);
                         further += size > 0 ? 1 : 0;
                         return size > 0;
                       });
  services_.counters.requests += further;
  services_.counters.calls_of[counter] += further;
  return true;
}

[[gnu::noinline, gnu::flatten]] bool Client::take_screened(const command::Spec& spec,
                                                           const resp::Request& request) {
  const command::Call call(spec, request);
  const Quotas::Verdict verdict = ask_quotas(call);
  if (verdict == Quotas::Verdict::kWait) return false;
  if (rebuild_seat_ && replies_.empty() && input_left_ == 0) rebuild_seat_->pauses = 0;
  begin_call(spec);
  if (verdict == Quotas::Verdict::kBanned) {
    answer(kBanError);
  } else if (services_.rebuilds && !gone_ && services_.rebuilds->covers(call, lane_.db())) {
    if (!rebuild_seat_) rebuild_seat_ = std::make_shared<Rebuilds::Seat>(Rebuilds::Seat{*this});
    ++deep_reads_;
    services_.rebuilds->serve_read(rebuild_seat_, call);
  } else {
    serve_data(call);
  }
  return true;
}

[[gnu::noinline]] bool Client::take_any(const resp::Request& request) {
  if (!deferred_ && awaits_loose_read()) {
    hold();
    return false;
  }
  if (deferred_) {
    std::exchange(deferred_, nullptr)(*this, request);
  } else {
    ++services_.counters.requests;
    commands_.run(*this, request);
  }
  // The command isn't over until its request has been sent, so the request is offered once more.
  if (waiting() != nullptr) defer([](Client& /*client*/, const resp::Request& /*request*/) {});
  if (deferred_) return false;
  if (std::exchange(holds_after_command_, false)) hold();
  end_command();
  return true;
}

[[gnu::noinline]] void Client::end_command() {
  features_.tell(&Feature::after_command);
  features_.end_those_over();
}

[[gnu::noinline, gnu::flatten]] bool Client::take_deep(const resp::Request& request) {
  const bool may_miss = awaits_read_that_may_wait();
  const bool keeps_reads = replies_.is_deep() || may_miss;
  if (!keeps_reads) deep_reads_ = kept_deep_reads_ = 0;
  const command::Spec* spec = find_plain(request).spec;
  const bool can_run_again = keeps_reads && spec != nullptr && spec->only_reads() && !gone_;
  // Once anything else has run behind those reads, they can no longer be run again.
  if (!can_run_again) {
    const bool pauses = may_miss && deep_reads_ > 0 && trail.multiplexes == 0 &&
                        rebuild_seat_->pauses < kMostPausesForMisses;
    if (pauses) ++rebuild_seat_->pauses;
    if (pauses || (replies_.is_deep() && kept_deep_reads_ + deep_reads_ > kMostKeptDeepReads)) {
      hold();
      return false;
    }
    kept_deep_reads_ += replies_.is_deep() ? deep_reads_ : 0;
    deep_reads_ = 0;
  }
  const size_t reads_before = deep_reads_;
  std::string_view nothing;
  const bool taken = take(request, nothing);
  if (!can_run_again || !taken || replies_.empty()) return taken;
  replies_.keep_with_last(request);
  deep_reads_ = reads_before + 1;
  return true;
}

[[gnu::noinline, gnu::flatten]] void Client::serve_data(const command::Call& call) {
  if (gone_ && call.spec().only_reads()) return;
  if (!services_.rebuilds || !services_.rebuilds->serve_write(*this, call))
    services_.data.serve(*this, call);
}

// Never under WATCH, where the write that the read waited for would only fail the client's
// transaction.
bool Client::can_read_again(const Request& read) const {
  return takes_input() && !is_leaving() && !has_left() && !replies_.first().is_muted() &&
         links_ == nullptr && replies_.count_from(read) <= deep_reads_;
}

void Client::read_again(const Request& read) {
  const size_t count = replies_.count_from(read);
  deep_reads_ -= count;
  take_back(count);
}

// One event can bring in any number of large replies, as when they all wait for one fill. So the
// limits can't wait for the end of the turn.
[[gnu::noinline]] void Client::on_replies_piling_up() {
  if (!input_in_hand_.empty()) return;  // It takes no further request, and is checked at the flush.
  take_back_deep_reads_if_behind();
  services_.enforce_limits(*this);
}

void Client::take_back_deep_reads_if_behind() {
  deep_reads_ = std::min(deep_reads_, replies_.size());
  // A read that waits for Redis's invalidations would not do so again.
  const bool is_catching_up = deep_reads_ > 0 && replies_.first().is_muted();
  if (deep_reads_ > 0 && !is_catching_up && replies_.unread_bytes() > kMostUnreadBehindDeepReads &&
      takes_input())
    take_back(std::exchange(deep_reads_, 0));
}

// Gives up the last replies that the client awaits, and puts their requests back at the start of
// its input.
void Client::take_back(size_t count) {
  std::string requests;
  give_up_last(count, &requests);
  stream_.put_back(requests);
  input_allowed_ += std::ssize(requests);
  scanner_ = {};
  stalled_ = true;
  stream_.schedule_flush();
}

[[gnu::noinline]] void Client::refuse_input() {
  using enum resp::ScanSpace::Limit;
  using report::Overflow;
  const resp::ScanSpace& space = services_.scan_space;
  report::ProxyCounters& counters = services_.counters;
  ++counters.protocol_errors;
  if (space.exceeded == kRequestSize) ++counters.overflows[Overflow::kRequestSize];
  if (space.exceeded == kArguments) ++counters.overflows[Overflow::kArguments];
  if (space.exceeded == kBeforeAuth) ++counters.overflows[Overflow::kBeforeAuth];
  replies_.forget_call();
  answer(resp::error(space.error));
  quit();
}

bool Client::has_left() const {
  return has_hung_up() || (was_pushed_back_ && net::has_peer_hung_up(stream_.fd()));
}

// A client may shut its own side and still read, so this doesn't end the replies.
void Client::on_input_end(int error) {
  LOG_IF_EVERY_N(WARNING, error == EPROTO, 100)
      << "client " << address() << ": " << stream_.describe(error);
  input_ended_ = true;
  gone_ = gone_ || error != 0;
  // Tell them now, so that Redis hears of it before this turn's requests.
  features_.tell(&Feature::on_client_leaving);
  stream_.schedule_flush();
}

// Looks after the client's request that a stage is keeping.
void Client::attend_to(Request& request) {
  // What a blocking command popped for a client that has left would be lost.
  const bool would_lose = has_hung_up() && request.call().blocks();
  if (would_lose) quit();
  if (would_lose || (gone_ && request.spec.only_reads()))
    give_up_last(0);
  else if (request.stage() == Stage::kAnnounce)
    announce_ahead(request);
  else if (request.is_due() && !killed_)
    services_.data.resume(request);
}

void Client::on_flushed(int error) {
  gone_ = gone_ || error != 0;
  if (is_leaving()) features_.tell(&Feature::on_client_leaving);
  if (deep_reads_ > 0) [[unlikely]]
    take_back_deep_reads_if_behind();
  if (waiting() != nullptr) [[unlikely]]
    attend_to(*waiting());
  services_.enforce_limits(*this);

  if (links_ != nullptr && parked_ == 0 && replies_.empty() && !deferred_) [[unlikely]]
    settle();
  const bool has_room = can_take_request();
  const bool more_requests = input_allowed_ > 0 && (stalled_ || !input_ended_);
  if (killed_ || (!more_requests && replies_.empty() && (gone_ || stream_.confirm_delivery())))
    return services_.destroy(*this);

  // Input that will never be used is dropped the same way.
  if (takes_input() ? stalled_ && has_room : stream_.input_size() > 0) stream_.replay_input();
  // While a backend is behind, the client is made to wait. While the client itself is behind, its
  // input is kept: many write a whole pipeline before they read, and would otherwise deadlock.
  // While it blocks, reading is the only way to see it leave.
  const bool reads =
      !stalled_ || stream_.blocked() || is_blocked() || stream_.input_size() < kReadAheadBytes;
  was_pushed_back_ |= !reads;
  stream_.set_reading(reads);
}

}  // namespace heatsink::proxy
