#include "heatsink/proxy/client.h"

#include <glog/logging.h>

#include "heatsink/proxy/dispatch.h"
#include "heatsink/resp/encode.h"

namespace heatsink::proxy {
namespace {

using Status = resp::RequestScanner::Status;

constexpr size_t kReadAheadBytes = size_t{64} << 10;
constexpr size_t kMaxInputBytes = size_t{1} << 30;
constexpr size_t kMaxOutputBytes = size_t{1} << 30;
constexpr size_t kMaxInputBytesBeforeAuth = size_t{1} << 20;

}  // namespace

Client::Client(Context& context, uint64_t id, net::Fd fd, std::function<void()> on_finished)
    : context_(context),
      id_(id),
      on_finished_(std::move(on_finished)),
      stream_(context.loop, *this),
      replies_(stream_, context.counters) {
  session_.authenticated = context.config->password.empty();
  stream_.open(std::move(fd));
}

bool Client::can_take_request() {
  held_ = held_ && !replies_.empty();
  return !held_ && replies_.has_room();
}

size_t Client::on_input(std::string_view bytes) {
  stream_.schedule_flush();
  resp::ScanSpace& space = context_.scan_space;
  size_t used = 0;
  stalled_ = false;
  while (used < bytes.size() && input_allowed_ > 0) {
    stalled_ = !can_take_request();
    if (stalled_) break;
    const auto [status, size] = scanner_.scan(bytes.substr(used), space, !needs_auth());
    if (status == Status::kIncomplete) break;
    if (status == Status::kMalformed) {
      ++context_.counters.protocol_errors;
      answer(resp::error(space.error));
      quit();
    } else if (space.request.args.empty() || dispatch(*this, space.request) == Outcome::kTaken) {
      used += size;
      input_allowed_ -= static_cast<int64_t>(size);
    } else {
      hold();
    }
  }
  return input_allowed_ > 0 ? used : bytes.size();
}

// A client may shut its own side and still read, so this doesn't end the replies.
void Client::on_input_end(int error) {
  input_ended_ = true;
  gone_ = gone_ || error != 0;
  stream_.schedule_flush();
}

void Client::drain() {
  const size_t arrived = stream_.input_size() + stream_.input_waiting_in_kernel();
  input_allowed_ = std::min(input_allowed_, static_cast<int64_t>(arrived));
  stream_.schedule_flush();
}

bool Client::is_over_limit() {
  if (stream_.input_size() > (needs_auth() ? kMaxInputBytesBeforeAuth : kMaxInputBytes)) {
    ++context_.counters.clients_over_input_limit;
    LOG_EVERY_T(WARNING, 1) << "closing client " << id_ << ": too much of its input is waiting";
    return true;
  }
  if (replies_.unread_bytes() > kMaxOutputBytes) {
    ++context_.counters.clients_over_output_limit;
    LOG_EVERY_T(WARNING, 1) << "closing client " << id_ << ": 1 GiB of its replies is unread";
    return true;
  }
  return false;
}

void Client::on_flushed(int error) {
  gone_ = gone_ || error != 0;
  const bool more_requests = stalled_ || (input_allowed_ > 0 && !input_ended_);
  if (is_over_limit() ||
      (!more_requests && replies_.empty() && (gone_ || stream_.confirm_delivery()))) {
    std::exchange(on_finished_, nullptr)();
    return;
  }
  if (stalled_ && can_take_request()) stream_.replay_input();
  // While a backend is behind, the client is made to wait. While the client itself is behind, its
  // input is kept: many write a whole pipeline before they read, and would otherwise deadlock.
  stream_.set_reading(!stalled_ || stream_.blocked() || stream_.input_size() < kReadAheadBytes);
}

}  // namespace heatsink::proxy
