#include "heatsink/backend/server/health_check.h"

#include <utility>

#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/target.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::backend {
namespace {

constexpr Seconds kReopenPeriod{10};

}  // namespace

HealthCheck::HealthCheck(Peer& peer, std::function<void()> on_answer)
    : peer_(peer),
      on_answer_(std::move(on_answer)),
      connection_(peer, resp::Lane(), Role::kHealth) {}

void HealthCheck::tick(bool is_in_use) {
  const Target& target = peer_.target();
  const Time now = peer_.loop().now();
  if (target.health_check_period == Duration::zero()) return refusal_.clear();
  if (target.address.empty() || !target.obstacle.empty() || connection_.in_flight() > 0 ||
      (last_sent_ != Time() && now - last_sent_ < target.health_check_period))
    return;
  last_sent_ = now;
  // An old connection may work though no new one would, as after a change of password.
  const bool is_in_doubt = peer_.is_down() || now >= reopen_at_;
  if (connection_.is_open() && ((is_in_doubt && !is_in_use) || !refusal_.empty()))
    connection_.fail(Failure::closed_here("heatsink is checking it afresh"));
  if (!connection_.is_open()) reopen_at_ = now + kReopenPeriod;
  connection_.send([this](const resp::Reply& reply) { on_reply(reply); })
      .append("*1\r\n$4\r\nPING\r\n");
}

void HealthCheck::on_reply(const resp::Reply& reply) {
  // Where clients log in as Redis's own users, heatsink may have no password of its own.
  const bool refuses_all = reply.bytes.starts_with("-LOADING ") ||
                           reply.bytes.starts_with("-BUSY ") ||
                           reply.bytes.starts_with("-MASTERDOWN ") ||
                           (reply.bytes.starts_with("-NOAUTH ") && !peer_.target().users_log_in);
  refusal_ = refuses_all ? "it says " + printable(resp::first_line(reply.bytes)) : "";
  if (reply.unanswered) return;
  std::shift_right(round_trips_.begin(), round_trips_.end(), 1);
  round_trips_.front() = peer_.loop().now() - last_sent_;
  on_answer_();
}

void HealthCheck::describe(report::BackendStatus& status) const {
  using enum report::BackendState;
  const bool is_on = peer_.target().health_check_period != Duration::zero();
  if (connection_.in_flight() > 0)
    status.silence =
        peer_.loop().now() - (connection_.is_open() ? connection_.silent_since() : last_sent_);
  if (status.state == kIdle && is_on) status.state = kProbing;
  if (status.state == kUp && !is_on && status.connections == 0) status.state = kIdle;
  if (status.state == kUp && !refusal_.empty()) {
    status.state = kDown;
    status.last_error = refusal_;
  }
}

}  // namespace heatsink::backend
