

#include "heatsink/backend/connection/peer.h"

#include <glog/logging.h>

#include <algorithm>
#include <optional>
#include <utility>

namespace heatsink::backend {

Peer::Peer(net::Loop& loop, Target target, Observer& observer)
    : loop_(loop), target_(std::move(target)), observer_(observer) {}

std::string Peer::description() const {
  const bool is_named = target_.name != target_.address.text && !target_.address.empty();
  return is_named ? target_.name + " (" + target_.address.text + ")" : target_.name;
}

bool Peer::may_end_one_more() {
  constexpr int kMostEndedInATurn = 200;
  if (std::exchange(last_ending_turn_, loop_.now()) != loop_.now()) ended_in_turn_ = 0;
  return ++ended_in_turn_ <= kMostEndedInATurn;
}

void Peer::on_working() {
  mark_up();
  in_touch_ = true;
}

void Peer::mark_up() {
  if (is_down()) {
    LOG(INFO) << target_.kind << " " << description() << " is back";
    observer_.on_recovered();
  }
  status_.state = report::BackendState::kUp;
}

void Peer::on_failure(Role role, const Failure& failure) {
  // A server that lacks one database or user, or can't track, is still up.
  if (role == Role::kInbox || role == Role::kProbe ||
      failure.kind == Failure::Kind::kNoSuchDatabase ||
      failure.kind == Failure::Kind::kLoginRefused) {
    return;
  }
  // A server that is full, or has a new password, is up too: it still serves the connections that
  // it has.
  if (role == Role::kHealth && !failure.server_error.empty() && open_connections_ > open_inboxes_ &&
      status_.state == report::BackendState::kUp)
    return;
  LOG_IF(WARNING, status_.state != report::BackendState::kDown)
      << target_.kind << " " << description() << " is down: " << failure.reason;
  status_.state = report::BackendState::kDown;
  status_.last_error = failure.reason;
}

void Peer::on_closed(Role role, const resp::Lane& lane, bool in_doubt) {
  if (role == Role::kProbe || role == Role::kHealth) return;
  const bool carried_writes = role == Role::kShared || role == Role::kPrivate;
  if ((in_doubt && carried_writes) || open_connections_ == 0) return report_disconnection();
  // Redis has stopped tracking the keys that were read on it.
  if (role == Role::kShared && !lane.login() && carries(lane.track(), resp::Track::kReads))
    observer_.on_changed(std::nullopt);
}

void Peer::report_disconnection() {
  in_touch_ = open_connections_ > 0;
  observer_.on_disconnected();
}

bool Peer::adopt_run_id(const std::string& run_id, const Tie& own) {
  const bool others_are_tied = ties_.use_count() > (own ? 2 : 1);
  if (run_id != run_id_ && !run_id_.empty() && others_are_tied && !moved_) {
    ++strays_;
    return false;
  }
  strays_ = 0;
  if (run_id != run_id_ && !moved_ && !std::exchange(run_id_, run_id).empty())
    observer_.on_disconnected();
  return true;
}

bool Peer::keeps_leading_elsewhere(int dialed) const {
  constexpr int kMostRedials = 8;
  return std::min(dialed, strays_) > kMostRedials;
}

void Peer::on_address_moved() {
  if (std::exchange(moved_, true)) return;
  LOG(INFO) << target_.kind << " " << description() << " leads to another server now";
  observer_.on_address_moved();
}

}  // namespace heatsink::backend
