#include "heatsink/routing/topology/replica.h"

#include <glog/logging.h>

#include <utility>

#include "heatsink/backend/connection/observer.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::routing {
namespace {

constexpr Seconds kSilentFor{1};
// How long a replica is used after its primary is lost. This outlasts a failover under Sentinel's
// defaults. It is bounded because a primary that heatsink can't reach may still be taking others'
// writes.
constexpr Seconds kOutlivesPrimaryBy{60};

}  // namespace

void ask_replication(backend::Server& server,
                     std::function<void(Time, std::optional<ReplicationState>)> then) {
  const auto on_info = [asked = server.loop().now(),
                        then = std::move(then)](const resp::Reply& reply) {
    then(asked, resp::is_error(reply.bytes)
                    ? std::nullopt
                    : std::optional(ReplicationState::parse(resp::text_in(reply.bytes))));
  };
  server.control().send(on_info).append("*2\r\n$4\r\nINFO\r\n$11\r\nreplication\r\n");
}

// The regular questions keep the control connection open, so a crash shows there at once.
bool WatchedPrimary::is_lost() const {
  return has_failed || !server->control().is_open() ||
         (asking_since && server->loop().now() - *asking_since > kSilentFor);
}

// Whatever goes wrong with a replica, the primary answers instead, so no observer needs to hear of
// it.
Replica::Replica(net::Loop& loop, backend::Target target, ShardId id,
                 std::shared_ptr<const WatchedPrimary> primary)
    : id_(id),
      primary_(std::move(primary)),
      server_(loop, std::move(target), backend::no_observer()) {}

report::ReplicaStatus Replica::status() const {
  return {server_.target().address.text, state_, requests_, in_flight_, failed_over_};
}

void Replica::check() {
  const Time now = server_.loop().now();
  if (asking_since_ && now - *asking_since_ > kSilentFor) said_.reset();
  update_state();
  if (asking_since_) return;
  asking_since_ = now;
  ask_replication(server_, [this](Time /*asked*/, std::optional<ReplicationState> answer) {
    asking_since_.reset();
    if (answer)
      unlinked_since_ =
          answer->is_linked_replica ? Time::max() : std::min(unlinked_since_, server_.loop().now());
    said_ = std::move(answer);
    update_state();
  });
}

Replica::State Replica::judge(Time now) const {
  const ReplicationLog& log = primary_->log;
  if (!said_) return State::kDown;
  // A replica rightly has no link, or is promoted, if its primary has not been heard of since.
  const bool is_orphan = !said_->is_linked_replica && log.last_answered() <= unlinked_since_;
  const bool has_history =
      said_->history == log.history() || (is_orphan && said_->earlier_history == log.history());
  if (log.history().empty() || !has_history || (!said_->is_linked_replica && !is_orphan))
    return State::kUnlinked;
  const Time complete_until = log.complete_until(said_->offset);
  const bool has_all_known = complete_until == log.last_answered();
  const Duration allowed =
      has_all_known ? std::max<Duration>(kOutlivesPrimaryBy, primary_->max_lag) : primary_->max_lag;
  return now - complete_until <= allowed ? State::kUp : State::kBehind;
}

void Replica::update_state() {
  constexpr std::array kNews{" takes reads", " takes no reads: it doesn't answer",
                             " takes no reads: it isn't in step with its shard's primary",
                             " takes no reads: it may be more than max_replica_lag_ms behind"};
  const State state = judge(server_.loop().now());
  LOG_IF(INFO, state != state_) << "replica " << server_.description()
                                << kNews[static_cast<size_t>(state)];
  state_ = state;
}

void Replica::begin_read() {
  ++requests_;
  ++in_flight_;
}

void Replica::end_read(const resp::Reply& reply, bool fails_over) {
  --in_flight_;
  failed_over_ += fails_over ? 1 : 0;
  // The replica isn't used until its next check has been answered.
  if (server_.is_down() || reply.bytes.starts_with("-LOADING") ||
      reply.bytes.starts_with("-MASTERDOWN")) {
    said_.reset();
    state_ = State::kDown;
  }
}

}  // namespace heatsink::routing
