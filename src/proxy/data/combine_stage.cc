#include "heatsink/proxy/data/combine_stage.h"

#include <bitset>

#include "heatsink/base/guard.h"

namespace heatsink::proxy {
namespace {

constexpr size_t kMostKeysInAnMget = 1024;
// After an error or a large reply, MGETs are sent one by one for a while, so that the slow lane can
// judge each.
constexpr size_t kLargeMergedReply = size_t{1} << 20;
constexpr Seconds kMergePause{10};

uint64_t series_id(uint64_t subject, const resp::Lane& lane) {
  return subject + scramble(lane.number() + 1);
}

}  // namespace

[[gnu::noinline, gnu::flatten]] bool CombineStage::try_to_ride(Request& request) {
  using enum hot::Decision::Action;
  if (request.decision.action == kShare) return share(request);
  if (request.decision.action == kKeyByKey) return merge(request);
  if (request.decision.action == kFill) return true;
  assert(request.decision.action == kJoin);
  ride_on_fill(request);
  return false;
}

// Only a fill's reply shows whether its keys had expired before this read came.
void CombineStage::ride_on_fill(Request& request) {
  const std::shared_ptr<Fill> fill =
      static_cast<Fill*>(request.decision.flight)->shared_from_this();
  request.keep_call();
  request.caller = nullptr;  // The client may leave before the fill lands.
  request.extras->spared = 1;
  fill->riders.push(
      [this, &request, fill, asked = requests_.clock.now()](const resp::Reply& reply) {
        if (asked == fill->sent || asked < fill->keys_expire || resp::is_error(reply.bytes) ||
            !guard_is_on("no ride past a key's end"))
          return request.complete(reply);
        request.extras->hits = request.extras->spared = 0;
        request.access.may_wait = false;
        send_alone(request);
      });
}

CombineStage::Series* CombineStage::find(uint64_t id) {
  if (last_found_ != nullptr && last_found_->id == id) return last_found_;
  const auto found = all_.find(id);
  return last_found_ = found != all_.end() ? &found->second : nullptr;
}

bool CombineStage::is_for(const Series& series, const hot::Access& access) {
  return !series.merges && &series.first.call.spec() == &access.call.spec() &&
         series.first.lane == access.lane &&
         series.first.request.encoded_arguments() == access.call.request().encoded_arguments();
}

Request* CombineStage::unsent_round(const Series& series) {
  const bool is_open =
      series.round != nullptr &&
      (series.round->is_waiting() || !guard_is_on("a read shares only a later request"));
  return is_open ? series.round : nullptr;
}

bool CombineStage::may_follow(Request& request) {
  auto& reads = request.caller->trail.loose_reads;
  Series* series = find(reads.series);
  if (series != nullptr && is_for(*series, request.access)) {
    request.access.via = hot::Via::kSharedRead;
    return true;
  }
  if (!guard_is_on("nothing passes a shared read")) return true;
  // If no request has come between, the read can still take the place that its ticket says.
  if (series == nullptr || request.access.ticket != reads.last + 1) return false;
  if (const std::shared_ptr<Mget> mget = std::move(series->last_mget)) {
    // Send this MGET by itself: its client has more requests behind it, and if the round failed, a
    // retry would run after them.
    --series->gathered_count;
    mget->request->access.may_wait = false;  // The request in hand would overtake it.
    send_alone(*std::exchange(mget->request, nullptr));
  } else if (!series->merges && series->gathered_count > 0 && series->round == nullptr &&
             due_at(*series) <= requests_.clock.now()) {
    std::erase(due_, series);
    send(*series);
    if (series->round != nullptr && series->round->is_waiting()) return false;
  } else {
    return false;
  }
  reads.last = 0;
  request.access.ticket = requests_.take_ticket();
  return true;
}

// A round may fill the cache, and then a pipeline of such reads should not go on causing rounds.
bool CombineStage::may_share(const Request& request) {
  hot::HotCommand* command = request.decision.command;
  if (command == nullptr || !command->admitted || command->churn.paused(requests_.clock.now()))
    return true;
  const Series& series = *find(request.caller->trail.loose_reads.series);
  return series.gathered_count > 0 || unsent_round(series) != nullptr;
}

bool CombineStage::share(Request& request) {
  const hot::Access& access = request.access;
  const uint64_t id =
      series_id(request.hot_command != 0 ? request.hot_command : requests_.cache.identify(access),
                access.lane);
  Series* series = find(id);
  const bool follows =
      request.caller->awaits_loose_read() && request.caller->trail.loose_reads.series == id;
  const bool is_alone = access.oldest_unanswered == hot::kNoTicket &&
                        (request.is_worth_a_wait() ||
                         !request.caller->has_other_requests_behind(access.call.request().bytes));
  const bool may_join = follows || (is_alone && (series == nullptr || is_for(*series, access)));
  Request* round = may_join && series != nullptr ? unsent_round(*series) : nullptr;
  const bool is_spared =
      may_join && series != nullptr && (round != nullptr || series->gathered_count > 0);
  // limit_qps refuses no read that could have been a hit, and spaces its rounds out instead.
  const hot::HotCommand* command = request.decision.command;
  const bool is_paced = may_join && command != nullptr && command->admitted;
  const bool is_allowed = is_spared || is_paced || requests_.is_within_limit(request);
  if (request.seen() != nullptr) requests_.count(request, !is_spared && is_allowed);
  if (!may_join || !is_allowed) {
    requests_.cache.end_reply(request.hot_command, requests_.clock.now());
    return requests_.forward_if(is_allowed, request);
  }

  if (!is_spared) requests_.slow_log.follow(request);
  Series& joined = join(id, series, request, false);
  joined.hot_command = std::exchange(request.hot_command, 0);  // Its round does the counting.
  joined.pace = is_paced ? command->policy.pace : Duration();
  joined.key_hash = access.key_hash;
  joined.is_observed |= request.seen() != nullptr;
  if (round != nullptr) round->extras->hits = round->extras->spared = round->extras->reads++;
  joined.gathered_count += round == nullptr ? 1 : 0;
  (round != nullptr ? round->extras->riders : joined.gathered).push(backend::Completion(request));
  return false;
}

[[gnu::noinline]] bool CombineStage::merge(Request& request) {
  const command::Call& call = request.call();
  // A shard that is down must fail no MGET that has no key there.
  std::bitset<1024> shards;
  for (size_t i = 0; i < call.key_count(); ++i)
    shards[static_cast<size_t>(requests_.backends.shard_of(call.key(i), request.db)) %
           shards.size()] = true;
  const uint64_t id = series_id(std::hash<decltype(shards)>()(shards), request.access.lane);
  Series* found = find(id);
  const size_t gathered_keys = found != nullptr && found->keys ? found->keys->size() : 0;
  if (request.access.oldest_unanswered != hot::kNoTicket ||
      requests_.cache.policies().has_limits() || request.is_costly() ||
      requests_.clock.now() < merge_again_at_ || (found != nullptr && !found->merges) ||
      gathered_keys + call.key_count() > kMostKeysInAnMget || !call.is_cacheable())
    return requests_.forward_if(requests_.is_within_limit(request), request);

  request.keep_call();
  Series& series = join(id, found, request, true);
  Request::Extras& extras = *request.extras;
  extras.spared = series.gathered_count++ > 0 ? 1 : 0;
  extras.mget_key_hits = extras.spared * extras.hot_keys.size();
  if (!series.keys) series.keys = make_pooled<KeyUnion>();
  series.last_mget = make_pooled<Mget>(Mget{&request, series.keys->add(call, extras.hot_keys)});
  series.gathered.push(
      [this, keys = series.keys, mget = series.last_mget](const resp::Reply& reply) {
        if (mget->request == nullptr) return;
        // One client's keys may have failed the round.
        if (resp::is_error(reply.bytes) && !reply.unanswered)
          return send_alone(*std::exchange(mget->request, nullptr));
        const SharedBytes own =
            keys->pick(reply, mget->positions, requests_.config.max_built_reply_bytes());
        requests_.finish(*mget->request, {own.view(), &own, reply.unanswered});
      });
  return false;
}

CombineStage::Series& CombineStage::join(uint64_t id, Series* series, Request& request,
                                         bool merges) {
  request.caller->trail.loose_reads = {id, request.access.ticket};
  request.caller = nullptr;  // The client may leave before the round is over.
  if (series != nullptr) return *series;
  Series& started = all_.try_emplace(id, id, request.access, merges).first->second;
  make_due(started);
  return started;
}

[[gnu::noinline]] void CombineStage::send_alone(Request& request) {
  const std::shared_ptr<Request::KeptCall> call = request.extras->kept;
  request.decision = {};
  request.go_on();
  next_(request);
}

void CombineStage::make_due(Series& series) {
  due_.push_back(&series);
  ring_at_(due_at(series));
}

// All series of one key share its pace, or each of the key's hot commands would have the whole
// limit.
Time CombineStage::due_at(const Series& series) const {
  const bool is_paced = series.pace > Duration::zero() && series.gathered_count > 0;
  return std::max(series.rests_until,
                  is_paced ? next_paced_[series.key_hash % next_paced_.size()] : Time());
}

void CombineStage::send_due() {
  for (Series* series : std::exchange(due_, {})) {
    if (due_at(*series) > requests_.clock.now()) {
      make_due(*series);
    } else if (series->gathered_count > 0) {
      send(*series);
    } else {
      last_found_ = nullptr;
      all_.erase(uint64_t{series->id});
    }
  }
}

[[gnu::noinline]] void CombineStage::send(Series& series) {
  assert(series.round == nullptr && series.gathered_count > 0);
  if (series.pace > Duration::zero())
    next_paced_[series.key_hash % next_paced_.size()] = requests_.clock.now() + series.pace;
  const std::optional<resp::OwnedRequest> merged =
      series.merges ? std::optional(series.keys->request()) : std::nullopt;
  const resp::Request words = merged ? merged->get() : series.first.request;
  if (merged && !merged_mget_) {
    merged_mget_ = series.first.call.spec();
    merged_mget_->flags |= command::kImpatient;
  }
  const command::Call call(merged ? *merged_mget_ : series.first.call.spec(), words);
  Request& round = requests_.start_own(call, series.first.lane);
  round.enter(Stage::kCombine);
  round.go_on();  // Its riders were looked up earlier.
  round.hot_command = series.hot_command;
  if (std::exchange(series.is_observed, false)) requests_.observe(round);

  Request::Extras& extras = round.more();
  extras.reads = std::exchange(series.gathered_count, 0);
  extras.hits = extras.spared = series.merges ? 0 : extras.reads - 1;
  while (!series.gathered.empty()) extras.riders.push(series.gathered.pop());
  extras.then.emplace([this, &series](const resp::Reply& reply) { end_round(series, reply); });
  series.last_mget.reset();
  series.keys.reset();
  series.round = &round;
  next_(round);
}

void CombineStage::end_round(Series& series, const resp::Reply& reply) {
  const Request& round = *std::exchange(series.round, nullptr);
  const Time now = requests_.clock.now();
  if (series.merges && (resp::is_error(reply.bytes) || reply.bytes.size() > kLargeMergedReply))
    merge_again_at_ = now + kMergePause;
  // A costly read that many want would otherwise run without a break, and keep the shard busy.
  const bool rests = round.is_costly() && requests_.config.slow_lane && round.extras->reads > 1;
  series.rests_until =
      now + (rests ? std::min<Duration>(round.seen()->forecast.turn, now - round.seen()->since)
                   : Duration());
  make_due(series);
}

}  // namespace heatsink::proxy
