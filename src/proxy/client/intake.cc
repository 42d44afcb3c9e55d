// How a Client turns its input into requests.

#include <glog/logging.h>

#include <memory>
#include <string_view>
#include <utility>

#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/client/deep_reads.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/report/overflows.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/request.h"
#include "heatsink/resp/request_scanner.h"

namespace heatsink::proxy {
namespace {

constexpr size_t kReadAheadBytes = size_t{64} << 10;
constexpr size_t kMostUnreadBehindDeepReads = size_t{16} << 20;

}  // namespace

// The usual request runs through one piece of code: all that this calls is inlined, except what
// is marked noinline. A request that isn't taken stays in the input, and is scanned again.
[[gnu::flatten]] size_t Client::on_input(std::string_view bytes) {
  using enum resp::RequestScanner::Status;
  stream_.schedule_flush();
  services_.last_input = last_input_ = services_.loop.now();
  resp::ScanSpace& space = services_.scan_space;
  size_t used = 0;
  // The requests from `run_start` on have taken one ticket each: those after `before_run`.
  size_t run_start = 0;
  hot::Ticket before_run = services_.data.last_ticket();
  hot::Ticket last_of_run = before_run;
  const auto keep_run = [&] {
    if (!replies_.empty())
      services_.recent_requests.keep(bytes.substr(run_start, used - run_start), before_run + 1,
                                     last_of_run - before_run);
  };
  stalled_ = false;
  is_taking_input_ = true;
  while (used < bytes.size() && input_allowed_ > 0) {
    stalled_ = !can_take_request();
    if (stalled_) [[unlikely]]
      break;
    const auto [status, size] = scanner_.scan(bytes.substr(used), space, !needs_auth());
    if (status == kIncomplete) [[unlikely]]
      break;
    if (status == kMalformed) [[unlikely]] {
      refuse_input();
      break;
    }

    if (space.request.args.empty() ||
        (replies_.is_deep() || deep_reads_ ? take_deep(space.request, bytes.substr(used, size))
                                           : take(space.request))) [[likely]] {
      if (services_.data.last_ticket() != last_of_run + 1) [[unlikely]] {
        keep_run();
        run_start = used + size;
        before_run = services_.data.last_ticket();
      }
      last_of_run = services_.data.last_ticket();
      used += size;
      input_allowed_ -= static_cast<int64_t>(size);
    } else if (parked_ == 0) {
      stalled_ = true;
      break;
    }
  }
  is_taking_input_ = false;
  keep_run();
  return input_allowed_ > 0 ? used : bytes.size();
}

bool Client::can_take_request() {
  if (parked_ == 0) [[likely]]
    return replies_.has_room();
  if (replies_.empty()) settle();
  return parked_ == 0 && replies_.has_room();
}

// With nothing in flight, it lets go of the connections that it no longer needs.
[[gnu::noinline]] void Client::settle() {
  parked_ &= ~kReplies;
  features_.end_those_over();
  if (!private_links_ || features_.any(Feature::kKeepsPrivateLinks)) return;
  private_links_->give_back();
  private_links_.reset();
  links_ = nullptr;
}

// The request's spec, if it is for the data path and nothing can object to it.
inline const command::Spec* Client::find_plain(const resp::Request& request) const {
  if (!authenticated_ || features_.any(Feature::kSeesEveryCommand)) return nullptr;
  return services_.plain_finder.find(request);
}

// These three return false if the request is to be offered again.
inline bool Client::take(const resp::Request& request) {
  const command::Spec* spec = find_plain(request);
  if (spec == nullptr || deferred_) [[unlikely]]
    return take_any(request);
  ++services_.counters.requests;
  last_command_ = spec;
  replies_.count_call(spec);
  serve_data(command::Call(*spec, request));
  if (replies_.size() == 1) [[unlikely]]
    keep_if_sole_read(request);
  return !deferred_;
}

[[gnu::noinline]] bool Client::take_any(const resp::Request& request) {
  sole_read_ = {};
  if (!deferred_ && awaits_shared_read()) {
    hold();
    return false;
  }
  if (deferred_) {
    std::exchange(deferred_, nullptr)(*this, request);
    if ((parked_ & kTurn) == 0) end_turn();
    if (replies_.size() == 1 && find_plain(request) == last_command_ && last_command_ != nullptr)
      keep_if_sole_read(request);
  } else {
    ++services_.counters.requests;
    commands_.run(*this, request);
  }
  if (deferred_) return false;
  if (std::exchange(holds_after_command_, false)) hold();
  features_.tell(&Feature::after_command);
  features_.end_those_over();
  return true;
}

[[gnu::noinline, gnu::flatten]] bool Client::take_deep(const resp::Request& request,
                                                       std::string_view as_sent) {
  if (!replies_.is_deep()) deep_reads_.reset();
  const command::Spec* spec = find_plain(request);
  const bool can_run_again = replies_.is_deep() && spec != nullptr && spec->only_reads() && !gone_;
  if (deep_reads_ && !can_run_again) {
    hold();  // Once anything else has run behind those reads, they could no longer be run again.
    return false;
  }
  const size_t pending_before = replies_.size();
  const bool taken = take(request);
  if (can_run_again && taken) {
    if (!deep_reads_) deep_reads_ = std::make_unique<DeepReads>();
    deep_reads_->add(as_sent);
  } else if (replies_.size() != pending_before) {
    deep_reads_.reset();  // They are no longer the last in the queue.
  }
  return taken;
}

void Client::serve_data(const command::Call& call) {
  if (!gone_ || !call.spec().only_reads()) [[likely]]
    services_.data.serve(*this, call);
}

[[gnu::noinline]] void Client::keep_if_sole_read(const resp::Request& request) {
  const bool is_sole_read = !deferred_ && !std::exchange(is_retrying_read_, false) &&
                            last_command_->only_reads() && !gone_ && links_ == nullptr &&
                            request.bytes.size() <= command::kMaxCachedBytes;
  sole_read_ = is_sole_read ? SharedBytes::copy_of(request.bytes) : SharedBytes();
  sole_read_ticket_ = oldest_unanswered();
}

void Client::retry_sole_read_if(const std::function<bool(const command::Call&, int db)>& test) {
  if (!sole_read_ || replies_.size() != 1 || oldest_unanswered() != sole_read_ticket_ ||
      parked_ != 0 || deferred_ || !takes_input())
    return;
  const SharedBytes read = std::move(sole_read_);
  resp::RequestScanner().scan(read.view(), services_.scan_space);
  if (!test(command::Call(*last_command_, services_.scan_space.request), lane_.db())) return;
  --services_.counters.requests;
  --services_.counters.calls_of[last_command_->counter];
  take_back(read.view(), 1);
  is_retrying_read_ = true;
  stream_.schedule_flush();
}

[[gnu::noinline]] void Client::on_large_reply(hot::Ticket ticket, size_t counter, size_t bytes) {
  const command::Spec* spec = services_.catalog.counted()[counter];
  SlowLog& log = services_.data.slow_log();
  if (spec == nullptr || !spec->is_remote() || !log.has_room_for(bytes)) return;
  resp::ScanSpace space;  // The shared one may hold a request that is being served.
  if (!services_.recent_requests.find(ticket, space) || find_plain(space.request) != spec)
    return log.on_large_reply(*this, *spec, nullptr, bytes);
  const command::Call call(*spec, space.request);
  log.on_large_reply(*this, *spec, &call, bytes);
}

// One event can bring in any number of large replies, as when they all wait for one fill. So the
// limits can't wait for the end of the turn.
[[gnu::noinline]] void Client::on_replies_piling_up() {
  if (is_taking_input_) return;  // It takes no further request, and is checked at the flush.
  if (deep_reads_) take_back_deep_reads_if_behind();
  services_.enforce_limits(*this);
}

void Client::take_back_deep_reads_if_behind() {
  deep_reads_->keep_last(replies_.size());
  if (replies_.unread_bytes() > kMostUnreadBehindDeepReads && takes_input()) {
    const std::unique_ptr<DeepReads> reads = std::move(deep_reads_);
    take_back(reads->bytes(), reads->size());
  }
  if (replies_.empty()) deep_reads_.reset();
}

// Gives up the last replies that it awaits, and puts their requests back at the start of its input.
void Client::take_back(std::string_view requests, size_t count) {
  replies_.abandon_last(count);
  stream_.put_back(requests);
  input_allowed_ += std::ssize(requests);
  scanner_ = {};
  stalled_ = true;
  sole_read_ = {};
  // What is deferred can only be one more read, which is no longer the next request.
  deferred_ = nullptr;
  parked_ &= ~kTurn;
  end_turn();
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

// A client may shut its own side and still read, so this doesn't end the replies.
void Client::on_input_end(int error) {
  LOG_IF_EVERY_N(WARNING, error == EPROTO, 100)
      << "client " << address() << ": " << stream_.describe(error);
  input_ended_ = true;
  gone_ = gone_ || error != 0;
  // Now, so that Redis hears of it before this turn's requests.
  features_.tell(&Feature::on_client_leaving);
  stream_.schedule_flush();
}

void Client::on_flushed(int error) {
  gone_ = gone_ || error != 0;
  if (is_leaving()) features_.tell(&Feature::on_client_leaving);
  if (deep_reads_) [[unlikely]]
    take_back_deep_reads_if_behind();
  services_.enforce_limits(*this);

  const bool has_room = can_take_request();
  // A pass that it can't use now would hold up the whole lane.
  if (!takes_input() || (has_pass() && !has_room)) end_turn();
  if (replies_.empty()) sole_read_ = {};
  is_retrying_read_ &= stream_.input_size() > 0;
  const bool more_requests = input_allowed_ > 0 && (stalled_ || !input_ended_);
  if (killed_ || (!more_requests && replies_.empty() && (gone_ || stream_.confirm_delivery())))
    return services_.destroy(*this);

  // Input that will never be used is dropped the same way.
  if (takes_input() ? stalled_ && has_room : stream_.input_size() > 0) stream_.replay_input();
  // While a backend is behind, the client is made to wait. While the client itself is behind, its
  // input is kept: many write a whole pipeline before they read, and would otherwise deadlock.
  // While it blocks, reading is the only way to see it leave.
  stream_.set_reading(!stalled_ || stream_.blocked() || is_blocked() ||
                      stream_.input_size() < kReadAheadBytes);
}

}  // namespace heatsink::proxy
