#include "heatsink/proxy/data/reply_counter.h"

#include <utility>

#include "heatsink/command/catalog.h"
#include "heatsink/hot/outcomes.h"
#include "heatsink/report/shown.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::proxy {
namespace {

constexpr size_t kThrottledKeyBytes = 200;

// Whether the error is about the shard, and not about the request.
bool is_outage(const resp::Reply& error) {
  return error.unanswered || resp::is_passing_refusal(error.bytes) ||
         error.bytes.starts_with("-CLUSTERDOWN ") || error.bytes.starts_with("-NOAUTH ");
}

}  // namespace

backend::Completion ReplyCounter::follow_hot(uint64_t command_id, bool is_spared,
                                             backend::Completion done) {
  return [this, command_id, is_spared, done = std::move(done)](const resp::Reply& reply) mutable {
    count_hot(command_id, reply, 1, is_spared ? 1 : 0);
    std::move(done).answer(reply);
  };
}

[[gnu::noinline]] backend::Completion ReplyCounter::follow_observed(const Observation& seen,
                                                                    backend::Completion done) {
  return [this, counter = seen.job.spec.counter, requests = seen.stands_for, records = seen.records,
          started = clock_.now(), done = std::move(done)](const resp::Reply& reply) mutable {
    latencies_[counter].add(clock_.now() - started, requests);
    if (resp::is_error(reply.bytes))
      loads_.add_fates(records,
                       report::Fates{.errors = 1, .lost = is_outage(reply) ? 1.0 : 0} * requests);
    std::move(done).answer(reply);
  };
}

backend::Completion ReplyCounter::follow_hit(backend::Completion done) {
  return [this, done = std::move(done)](const resp::Reply& reply) mutable {
    counters_.hits += resp::is_error(reply.bytes) ? 0 : 1;
    std::move(done).answer(reply);
  };
}

backend::Completion ReplyCounter::follow_hits(std::shared_ptr<const Hits> hits,
                                              backend::Completion done) {
  return [this, hits = std::move(hits), done = std::move(done)](const resp::Reply& reply) mutable {
    if (!resp::is_error(reply.bytes)) {
      counters_.hits += hits->requests;
      counters_.mget_key_hits += hits->mget_keys;
    }
    for (const uint64_t id : hits->commands) count_hot(id, reply, 1, hits->mget_keys > 0 ? 1 : 0);
    std::move(done).answer(reply);
  };
}

void ReplyCounter::count_hot(uint64_t command_id, const resp::Reply& reply, uint32_t requests,
                             uint32_t spared) {
  if (!resp::is_error(reply.bytes)) {
    if (spared > 0) cache_.count(command_id, hot::Outcome::kHit, spared);
    return;
  }
  cache_.count(command_id, hot::Outcome::kError, requests);
  if (is_outage(reply)) cache_.count(command_id, hot::Outcome::kLost, requests);
}

void ReplyCounter::count_round(uint64_t command_id, const resp::Reply& reply, uint32_t requests) {
  if (!resp::is_error(reply.bytes)) counters_.hits += requests - 1;
  count_hot(command_id, reply, requests, requests - 1);
}

void ReplyCounter::count_answered_at_once(const Observation& seen) {
  latencies_[seen.job.spec.counter].add(Duration::zero(), seen.stands_for);
}

[[gnu::noinline]] void ReplyCounter::count_throttled(const command::Call& call,
                                                     hot::HotCommand* command,
                                                     const Observation* seen) {
  ++counters_.throttled;
  throttled_spec_ = &call.spec();
  throttled_key_ = call.key(0).substr(0, kThrottledKeyBytes + 4);
  if (command != nullptr) command->outcomes.add(hot::Outcome::kThrottled);
  if (seen != nullptr)
    loads_.add_fates(seen->records, report::Fates{.throttled = 1} * seen->stands_for);
}

std::string ReplyCounter::last_throttled() const {
  if (throttled_spec_ == nullptr) return "";
  return command::shown_name(*throttled_spec_) + ' ' +
         report::shown(throttled_key_, kThrottledKeyBytes);
}

}  // namespace heatsink::proxy
