#include "heatsink/backend/fence/fences.h"

#include <algorithm>
#include <utility>

#include "heatsink/resp/invalidation.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::backend {
namespace {

// After a refusal, the fences are of the kind that can't be refused for this long.
constexpr Seconds kAvoidPingFor{60};
// An echo that has arrived in part lies within this many bytes of the input's end.
constexpr size_t kLongestEcho = 256;

// Whether a line other than the first begins as Redis's errors do.
bool has_later_error_line(std::string_view bytes) {
  for (size_t at = 0; (at = bytes.find("\r\n-", at)) != std::string_view::npos;) {
    at += 3;
    if (at < bytes.size() && bytes[at] >= 'A' && bytes[at] <= 'Z') return true;
  }
  return false;
}

bool may_hold_a_fences_reply(std::string_view message) {
  const bool is_one_echo =
      message.front() == '-' ||
      (message.front() == '$' && resp::text_in(message).size() == FenceSecret::kSize);
  return has_later_error_line(message) ||
         (!is_one_echo && message.find(FenceSecret::kPrefix) != std::string_view::npos);
}

// A script can swallow other replies only by swallowing its fence's too. If none has done that, and
// the count is right, then each gave exactly one reply.
bool is_in_step(std::string_view input, uint64_t expected_replies) {
  uint64_t replies = 0;
  while (!input.empty()) {
    const std::string_view message = resp::take_if_whole(input);
    if (message.empty() || may_hold_a_fences_reply(message)) return false;
    replies += message.front() == '>' ? 0 : 1;
  }
  return replies == expected_replies;
}

}  // namespace

void Fences::add(uint64_t reply_number, InnerFences inner, EchoBy by, net::OutputQueue& out,
                 Time now) {
  if (fences_.empty()) first_guarded_ = reply_number;
  const FenceSecret& secret = fences_.emplace_back(Fence{reply_number, std::move(inner)}).secret;
  now < avoid_ping_until_ ? secret.write_unknown_command(out) : secret.write_echo(out, by);
}

void Fences::write_backstop(uint64_t reply_number, net::OutputQueue& out) {
  search_.backstop = Backstop{reply_number};
  search_.backstop->secret.write_unknown_command(out);
}

Fences::Reading Fences::read(std::string_view input, size_t max_reply_bytes, Time now) {
  if (first_guarded_ < checked_before_) return read_checked(input);
  if (const auto echo = fences_.front().secret.find_echo(input, search_.searched)) {
    const bool too_large = search_.discarding || echo->begin > max_reply_bytes;
    Reading reading = pass(too_large ? "" : input.substr(0, echo->begin), echo->end);
    if (too_large) {
      reading.status = Status::kTooLarge;
      reading.script.pushes =
          resp::kAllInvalidated;  // A real one may have been dropped with the reply.
    }
    return reading;
  }
  const std::optional<Backstop>& backstop = search_.backstop;
  if (const auto echo =
          backstop ? backstop->secret.find_echo(input, search_.searched) : std::nullopt) {
    avoid_ping_until_ = now + kAvoidPingFor;
    if (search_.discarding ||
        !is_in_step(input.substr(0, echo->begin), backstop->reply_number - first_guarded_)) {
      return {Status::kOutOfStep};
    }
    checked_before_ = backstop->reply_number;
    return read_checked(input);
  }
  const bool may_be_refused = !backstop && has_later_error_line(input.substr(search_.searched));
  search_.searched = input.size() - std::min(input.size(), kLongestEcho);
  search_.discarding |= search_.searched > max_reply_bytes;
  return {may_be_refused ? Status::kNeedsBackstop : Status::kIncomplete,
          search_.discarding ? std::exchange(search_.searched, 0) : 0};
}

// The input is whole and in step, so the fence's reply is simply the second one.
Fences::Reading Fences::read_checked(std::string_view input) {
  std::string_view rest = input;
  resp::take_value(rest);
  while (rest.front() == '>') resp::take_value(rest);
  const std::string_view script_bytes = input.substr(0, input.size() - rest.size());
  return pass(script_bytes, script_bytes.size() + resp::take_value(rest).size());
}

Fences::Reading Fences::pass(std::string_view script_bytes, size_t used) {
  ScriptReply mended = mend_script_reply(script_bytes, fences_.front().inner);
  drop_first();
  return {Status::kPassed, used, std::move(mended)};
}

void Fences::drop_first() {
  fences_.pop_front();
  first_guarded_ = fences_.empty() ? UINT64_MAX : fences_.front().reply_number;
  search_ = {};
}

void Fences::clear() {
  fences_.clear();
  first_guarded_ = UINT64_MAX;
  search_ = {};
}

}  // namespace heatsink::backend
