#include "heatsink/proxy/data/shared_reads.h"

#include <utility>

#include "heatsink/base/shared_bytes.h"
#include "heatsink/hot/cost/job.h"
#include "heatsink/hot/guard.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/request.h"

namespace heatsink::proxy {
namespace {

constexpr size_t kMostKeysInAnMget = 1024;
// After an error or a large reply, MGETs go by themselves for a while, as the slow lane needs them.
constexpr size_t kLargeMergedReply = size_t{1} << 20;
constexpr Seconds kMergePause{10};

}  // namespace

[[gnu::noinline]] SharedReads::Series* SharedReads::search(Id id) {
  const auto found = all_.find(id);
  return last_found_ = found != all_.end() ? &found->second : nullptr;
}

bool SharedReads::is_for(const Series& series, const hot::Access& access) {
  return series.request_ && &series.spec_ == &access.call.spec() && series.lane_ == access.lane &&
         series.request_->get().encoded_arguments() == access.call.request().encoded_arguments();
}

bool SharedReads::is_gathering(const Series* series) {
  return series != nullptr && series->gathered_count_ > 0;
}

[[gnu::noinline]] SharedReads::Series& SharedReads::start(Id id, const hot::Access& access) {
  Series& series = all_.try_emplace(id, *this, id, access.lane, access.call.spec()).first->second;
  make_due(series);
  return series;
}

void SharedReads::join(Id id, Series* series, const hot::Access& access, uint64_t command_id,
                       const Observation* seen, backend::Completion done) {
  if (series == nullptr) {
    series = &start(id, access);
    series->request_.emplace(access.call.request().args);
    series->command_id_ = command_id;
  }
  series->is_observed_ |= seen != nullptr;
  series->gathered_.push(std::move(done));
  ++series->gathered_count_;
}

bool SharedReads::has_room_for_mget(Id id, const command::Call& call) {
  const Series* series = find(id);
  const size_t gathered = series != nullptr && series->keys_ ? series->keys_->size() : 0;
  return clock_.now() >= merge_again_at_ && (series == nullptr || !series->request_) &&
         gathered + call.key_count() <= kMostKeysInAnMget &&
         call.request().bytes.size() <= command::kMaxCachedBytes;
}

void SharedReads::join_mget(Id id, const hot::Access& access, std::span<const uint32_t> hot_keys,
                            backend::Completion done) {
  Series* series = find(id);
  if (series == nullptr) series = &start(id, access);
  if (!series->keys_) series->keys_ = make_pooled<KeyUnion>();
  series->last_mget_ =
      make_pooled<Mget>(Mget{resp::OwnedRequest(access.call.request().args),
                             series->keys_->add(access.call, hot_keys), std::move(done)});
  series->gathered_.push(
      [this, series, keys = series->keys_, mget = series->last_mget_](const resp::Reply& reply) {
        if (!mget->done) return;
        if (resp::is_error(reply.bytes) && !reply.unanswered) return send_alone(*series, *mget);
        const SharedBytes own = keys->pick(reply, mget->positions, config_.max_built_reply_bytes());
        std::move(*mget->done).answer({own.view(), &own, reply.unanswered});
      });
  ++series->gathered_count_;
}

void SharedReads::send_alone(const Series& series, Mget& mget) {
  backend::Completion done = std::move(*mget.done);
  mget.done.reset();
  const resp::Request request = mget.request.get();
  backends_.send(command::Call(series.spec_, request), series.lane_, {}, std::move(done));
}

void SharedReads::make_due(Series& series) {
  series.state_ = Series::State::kDue;
  due_.push_back(&series);
  ring_at_(series.rests_until_);
}

[[gnu::noinline]] bool SharedReads::send_early(Series& series) {
  // Its client will send more, so it could not be sent again in its order if the round failed.
  if (const std::shared_ptr<Mget> mget = std::move(series.last_mget_)) {
    send_alone(series, *mget);
    if (--series.gathered_count_ > 0) return true;
    series.gathered_.answer_all({resp::kOk});  // No one is left to hear it.
    series.keys_.reset();
    return true;
  }
  if (!series.request_) return false;
  if (series.state_ != Series::State::kDue || series.rests_until_ > clock_.now()) return false;
  std::erase(due_, &series);
  send(series);
  return series.state_ == Series::State::kInFlight;
}

void SharedReads::send_due() {
  for (Series* series : std::exchange(due_, {})) {
    if (series->rests_until_ > clock_.now()) {
      make_due(*series);
    } else if (series->gathered_count_ > 0) {
      send(*series);
    } else {
      last_found_ = nullptr;
      all_.erase(Id(series->id_));
    }
  }
}

void SharedReads::send(Series& series) {
  const std::optional<resp::OwnedRequest> merged =
      series.keys_ ? std::optional(series.keys_->request()) : std::nullopt;
  const resp::Request request = merged ? merged->get() : series.request_->get();
  const command::Call call(series.spec_, request);
  const auto transmit = [&](backend::Completion done) {
    backends_.send(call, series.lane_, {}, std::move(done));
  };
  if (merged || !series.is_observed_) return transmit(take_round(series, {}));

  const hot::Job job{call.spec(),
                     {&call, 1},
                     series.lane_.db(),
                     static_cast<uint32_t>(backends_.shard_of(call, series.lane_, {})),
                     cache_.hash_key(call.key(0))};
  Observation seen = meter_.observe(job, {});
  const bool takes_turns = seen.is_costly() && config_.slow_lane;
  if (takes_turns && !slow_lane_.may_send(series, seen.demand.shard)) {
    series.state_ = Series::State::kAwaitingTurn;
    return slow_lane_.enqueue(series, seen.demand);
  }
  SlowLane::Pass pass = takes_turns ? slow_lane_.take_pass(series, seen.demand) : SlowLane::Pass();
  series.end_turn();
  // A costly read that many want would otherwise run without a break, and keep the shard busy.
  const Duration rest =
      takes_turns && series.gathered_count_ > 1 ? seen.demand.time : Duration::zero();
  meter_.measure(seen, std::move(pass), series.lane_, nullptr, take_round(series, rest), transmit);
}

backend::Completion SharedReads::take_round(Series& series, Duration rest) {
  cache_.on_shared_read_sent(series.command_id_, clock_.now());
  series.state_ = Series::State::kInFlight;
  series.is_observed_ = false;
  series.last_mget_.reset();
  series.keys_.reset();
  return [this, &series, rest, reads = std::exchange(series.gathered_count_, 0),
          round = std::move(series.gathered_)](const resp::Reply& reply) mutable {
    if (!series.request_ && (resp::is_error(reply.bytes) || reply.bytes.size() > kLargeMergedReply))
      merge_again_at_ = clock_.now() + kMergePause;
    if (series.request_) replies_.count_round(series.command_id_, reply, reads);
    series.rests_until_ = clock_.now() + rest;
    make_due(series);
    const SharedBytes bytes = reply.keep();
    if (series.request_ && !hot::guard_is_on("a read shares only a later request"))
      series.gathered_.answer_all(reply);
    round.answer_all({bytes.view(), &bytes, reply.unanswered});
  };
}

}  // namespace heatsink::proxy
