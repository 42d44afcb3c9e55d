#include "heatsink/proxy/client/rebuilds.h"

#include <glog/logging.h>

#include "heatsink/command/miss.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::proxy {
namespace {

constexpr size_t kMostKeysOfASort = 65'536;
constexpr size_t kMostWatchedKeys = 4096;
constexpr size_t kLongestWatchedKey = 16 << 10;
// Redis is asked for a key this often, or less often if that would take over 10,000 requests a
// second.
constexpr Millis kAskEvery{5};
constexpr Micros kAskPausePerKey{100};
// After reviewing all held misses, pause this long for each, so that reviews take little of the
// reactor's time.
constexpr Micros kRestPerMiss{2};
constexpr Millis kEmptyLasts{100};
// A crowd's misses come within this time of each other.
constexpr Millis kCrowdArrives{20};
// Waiters that were woken at the first write would all see a collection half filled. So they wait
// until its writes pause, up to a limit.
constexpr Millis kPauseInFilling{20};
constexpr Millis kLongestFilling{500};

uint64_t hash_of(const command::Call& read) {
  return hash_bytes(read.request().encoded_arguments(), read.spec().number);
}

bool stores_key(const Request& write, uint64_t key_hash, const hot::HotCache& cache) {
  if (write.bundle() == nullptr) return command::stores_value(write.spec);
  return std::ranges::any_of(write.bundle()->calls, [&](const command::Call& call) {
    return command::stores_value(call.spec()) && call.key_count() > 0 &&
           cache.hash_key(call.key(0)) == key_hash;
  });
}

}  // namespace

Rebuilds::Rebuilds(net::Loop& loop, const command::Catalog& catalog, DataPath& data,
                   report::ProxyCounters& counters)
    : catalog_(catalog), data_(data), counters_(counters), alarm_(loop, [this] { on_alarm(); }) {
  data_.requests().on_written = std::bind_front(&Rebuilds::on_written, this);
}

// All clients have been closed by now.
Rebuilds::~Rebuilds() {
  data_.requests().on_written = nullptr;
  for (const Miss& miss : misses_)
    miss.request->PendingReply::complete(resp::Reply::of(miss.reply));
}

void Rebuilds::configure() {
  const std::vector<config::Rule>& rules = data_.requests().config.rules;
  old_values_.reset();
  if (std::ranges::equal(rules, rules_.rules())) return;
  rules_ = config::RuleSet(rules);
  missed_by_one_ = {};
  missed_by_several_ = {};
  ring_soon();
}

// Returns the call's rule if that has a miss_wait_ms, and otherwise null.
const config::Rule* Rebuilds::rule_of(const command::Call& call, size_t key, int db) const {
  const config::Rule* rule = rules_.first_match(call.key(key), db, call.spec().name);
  return rule != nullptr && rule->miss_wait_ms > 0 ? rule : nullptr;
}

bool Rebuilds::covers(const command::Call& call, int db) const {
  if (!command::can_miss(call)) return false;
  for (size_t i = 0; i < call.key_count(); ++i) {
    if (rule_of(call, i, db) != nullptr) return true;
  }
  return false;
}

OldValues& Rebuilds::old_values() {
  return old_values_ ? *old_values_ : old_values_.emplace(data_.requests().config.cache_bytes / 4);
}

SharedBytes Rebuilds::old_value_of(const Request::KeptCall& read) {
  return old_values().find(read, now(), data_.cache().purges_of(read.call.key(0)));
}

Rebuilds::Key* Rebuilds::find(uint64_t id) {
  Key* key = missed_by_several_.find(id);
  if (key != nullptr && key->awaits_write() && now() >= key->until) {
    key->state = Key::State::kAbsent;
    ++counters_.miss_timeouts;
  }
  if (key == nullptr) key = missed_by_one_.find(id);
  return key != nullptr && (key->state == Key::State::kAbsent || now() < key->until) ? key
                                                                                     : nullptr;
}

void Rebuilds::serve_read(const std::shared_ptr<Seat>& seat, const command::Call& call) {
  data_.serve_with_extras(seat->client, call, [&](Request& request) {
    seat->last_read = request.ticket();
    request.access.is_repeat = seat->held_since != Time::max();
    request.keep_call();
    // The inspector is called only while the client is connected, so the seat is still there.
    request.extras->inspector = [this, &seat](Request& read, const resp::Reply& reply) {
      return inspect(seat, read, reply);
    };
    // A replica may lack the write that ends a rebuild.
    for (size_t i = 0; i < call.key_count() && data_.requests().config.reads_from_replicas(); ++i) {
      const Key* key = find(id_of(data_.cache().hash_key(call.key(i)), request.db));
      request.extras->needs_primary |= key != nullptr && key->state <= Key::State::kWritten;
    }
  });
}

bool Rebuilds::serve_write(Caller& caller, const command::Call& call) {
  if (!call.spec().changes_keys() || call.key_count() != 1 ||
      find(id_of(data_.cache().hash_key(call.key(0)), caller.lane().db())) == nullptr)
    return false;
  data_.serve_with_extras(caller, call,
                          // A request that has extras gets on_written().
                          [](Request& /*request*/) {});
  return true;
}

bool Rebuilds::inspect(const std::shared_ptr<Seat>& seat, Request& request,
                       const resp::Reply& reply) {
  if (resp::is_error(reply.bytes)) {
    seat->held_since = Time::max();
    return false;
  }
  Miss miss{&request, request.extras->kept, seat};
  const command::Call& call = miss.read->call;
  const bool is_mget = call.spec().name == "mget";
  std::string_view values = is_mget ? resp::elements_of(reply.bytes) : "";
  for (size_t i = 0; i < call.key_count(); ++i) {
    const bool is_missing = is_mget ? resp::is_null(resp::take_value(values))
                                    : command::looks_missing(call.spec(), reply.bytes);
    const config::Rule* rule = rule_of(call, i, request.db);
    if (rule == nullptr) continue;
    const uint64_t hash = data_.cache().hash_key(call.key(i));
    if (is_missing) {
      miss.keys.push_back(
          {id_of(hash, request.db), hash, call.key(i), Millis(*rule->miss_wait_ms)});
      continue;
    }
    note_value(request, id_of(hash, request.db));
    if (rule->stale_ms > 0 && call.key_count() == 1 && call.is_cacheable() && rule->cache != false)
      old_values().remember(*miss.read, reply, now() + Millis(*rule->stale_ms),
                            data_.cache().purges_of(call.key(0)));
  }
  if (judge(miss, seat) == Verdict::kPass) {
    make_rebuilder(miss, seat);
    return false;
  }
  // Hold the reply, and act on the verdict later, since the client may be in the middle of taking
  // its input.
  miss.reply = reply.keep();
  seat->held_since = std::min(seat->held_since, now());
  seat->client.hold();
  misses_.push_back(std::move(miss));
  ++counters_.miss_waits;
  ring_soon();
  return true;
}

// A value from the cache or from an earlier read may be from before the key went missing.
void Rebuilds::note_value(const Request& request, uint64_t id) {
  Key* key = find(id);
  if (key == nullptr || request.ticket() < key->since) return;
  if (key->state == Key::State::kAbsent ||
      (key->awaits_write() && !watched_.contains(id) && request.outcome != Request::Outcome::kHit))
    end_rebuild(*key, Key::State::kWritten);
}

Rebuilds::Verdict Rebuilds::judge(const Miss& miss, const std::shared_ptr<Seat>& seat) {
  if (miss.keys.empty() || !seat->client.can_read_again(*miss.request)) return Verdict::kPass;
  Verdict verdict = Verdict::kPass;
  for (const MissedKey& missed : miss.keys) {
    const Verdict own = judge(miss, missed, *seat);
    if (verdict != Verdict::kHold && own != Verdict::kPass) verdict = own;
  }
  return verdict;
}

Rebuilds::Verdict Rebuilds::judge(const Miss& miss, const MissedKey& missed, Seat& seat) {
  using enum Key::State;
  Key* key = find(missed.id);
  if (key == nullptr || key->state == kAbsent || now() - missed.wait >= seat.held_since)
    return Verdict::kPass;
  if (!key->awaits_write()) {
    if (miss.request->ticket() > key->since) return Verdict::kPass;
    const bool reads_string = miss.request->spec.name == "get" || miss.request->spec.name == "mget";
    return now() < key->whole_at && !reads_string ? Verdict::kHold : Verdict::kReadAgain;
  }
  const std::shared_ptr<Seat> rebuilder = key->rebuilder.lock();
  if (yields_to(*key, miss) || rebuilder->client.worker() == seat.client.worker())
    return Verdict::kPass;
  const bool has_old_value = static_cast<bool>(old_value_of(*miss.read));
  if (!has_old_value && is_awaited(seat)) return Verdict::kPass;
  if (!watched_.contains(missed.id)) {
    if (watched_.size() == kMostWatchedKeys || missed.name.size() > kLongestWatchedKey) {
      ++counters_.overflows[report::Overflow::kRebuilds];
      return Verdict::kPass;
    }
    key = &watch(missed, miss.request->db, *key);
  }
  if (has_old_value) return key->state == kRebuilding ? Verdict::kOldValue : Verdict::kHold;
  awaited_keys_[rebuilder->client.worker() % awaited_keys_.size()] = missed.id;
  return Verdict::kHold;
}

// Whether this miss makes its client the rebuilder, in place of the present one. A rebuilder that
// asked for one field may have expected no value, and be rebuilding nothing.
bool Rebuilds::yields_to(const Key& key, const Miss& miss) const {
  const std::shared_ptr<Seat> rebuilder = key.rebuilder.lock();
  if (!rebuilder || rebuilder->client.has_left()) return true;
  return key.doubtful_read != 0 &&
         (command::reads_whole_key(miss.read->call) ||
          (key.state == Key::State::kMissed && now() - key.began > kCrowdArrives &&
           key.doubtful_read != hash_of(miss.read->call)));
}

bool Rebuilds::is_awaited(Seat& seat) {
  const uint64_t worker = seat.client.worker();
  const Key* key = find(awaited_keys_[worker % awaited_keys_.size()]);
  const std::shared_ptr<Seat> rebuilder =
      key != nullptr && key->awaits_write() ? key->rebuilder.lock() : nullptr;
  return rebuilder && rebuilder->client.worker() == worker;
}

Rebuilds::Key& Rebuilds::watch(const MissedKey& missed, int db, Key key) {
  watched_.emplace(missed.id, Watched{std::string(missed.name), db, missed.hash});
  missed_by_one_.erase(missed.id);
  if (missed_by_several_.size() >= kMostKeysOfASort) missed_by_several_.drop_oldest();
  return missed_by_several_.put(missed.id, std::move(key));
}

// The client is about to get this reply, so it becomes the rebuilder of each missing key that has
// none.
void Rebuilds::make_rebuilder(const Miss& miss, const std::shared_ptr<Seat>& seat) {
  seat->held_since = Time::max();
  for (const MissedKey& missed : miss.keys) {
    using enum Key::State;
    const bool is_sure = command::reads_whole_key(miss.read->call);
    uint64_t doubtful_read = is_sure ? 0 : hash_of(miss.read->call);
    Key* key = find(missed.id);
    if (key != nullptr && key->awaits_write()) {
      if (!yields_to(*key, miss)) continue;
      // Clients that are waiting already keep their deadline.
      if (watched_.contains(missed.id)) {
        std::tie(key->rebuilder, key->doubtful_read) = std::pair(seat, doubtful_read);
        continue;
      }
      // Otherwise each new field would change the rebuilder.
      if (!key->rebuilder.expired()) doubtful_read = 0;
    } else if (key != nullptr && (key->state == kAbsent || (key->state == kEmpty && !is_sure) ||
                                  miss.request->ticket() < key->since)) {
      continue;
    }
    watched_.erase(missed.id);
    missed_by_several_.erase(missed.id);
    if (missed_by_one_.size() >= kMostKeysOfASort) missed_by_one_.drop_oldest();
    missed_by_one_.put(missed.id, {Key::State::kMissed, now() + missed.wait,
                                   data_.requests().take_ticket(), seat, doubtful_read, now()});
  }
}

void Rebuilds::on_written(const Request& write, uint64_t key_hash, const resp::Reply& reply) {
  const uint64_t id = id_of(key_hash, write.db);
  Key* key = find(id);
  if (key == nullptr) return;
  if (stores_key(write, key_hash, data_.cache()) && !resp::is_null(reply.bytes))
    return end_rebuild(*key, Key::State::kWritten,
                       write.bundle() == nullptr && !command::replaces_value(write.spec));
  // Only Redis knows whether a command such as a script has left the key existing.
  if (const auto watched = watched_.find(id); watched != watched_.end() && key->awaits_write()) {
    watched->second.ask_at = Time();
    ring_soon();
  } else if (key->state != Key::State::kAbsent && key->state != Key::State::kWritten) {
    end_rebuild(*key, Key::State::kWritten);
  }
}

void Rebuilds::end_rebuild(Key& key, Key::State state, bool may_be_partial) {
  const Duration replica_lag = Millis(data_.requests().config.max_replica_lag_ms);
  if (key.state != state)
    key = {state,
           now() + std::max<Duration>(replica_lag, Seconds(1)),
           data_.requests().take_ticket(),
           {},
           0,
           now()};
  key.whole_at =
      may_be_partial ? std::min(now() + kPauseInFilling, key.began + kLongestFilling) : Time();
  if (!misses_.empty()) ring_soon();
}

void Rebuilds::on_lifetime(uint64_t id, hot::Ticket asked, Time asked_at,
                           const resp::Reply& reply) {
  const auto watched = watched_.find(id);
  if (watched == watched_.end()) return;
  watched->second.is_asking = false;
  Key* key = find(id);
  if (key == nullptr || !key->awaits_write() || asked < key->since) return;
  const bool was_missing = key->state == Key::State::kRebuilding;
  if (reply.bytes == ":-2\r\n") {
    key->state = Key::State::kRebuilding;
    if (!was_missing) ring_soon();
    return;
  }
  // Waiting ends even if Redis gave an error. Drop the cached miss now, because Redis's
  // invalidation may not have arrived yet.
  data_.cache().invalidate(watched->second.hash, now());
  if (reply.bytes.starts_with("-NOPERM")) {
    LOG_EVERY_T(WARNING, 600) << "miss_wait_ms has no effect, since a backend refuses PTTL: "
                              << printable(resp::first_line(reply.bytes));
  }
  if (was_missing && reply.bytes[0] == ':') return end_rebuild(*key, Key::State::kWritten, true);
  end_rebuild(*key, Key::State::kEmpty);
  const int64_t left_ms = resp::number_in(reply.bytes);
  key->until = asked_at + (left_ms >= 0 ? std::min(Millis(left_ms), kEmptyLasts) : kEmptyLasts);
  key->until = std::max(key->until, now() + Millis(1));  // Time for the waiters to see it.
}

void Rebuilds::ask_redis() {
  std::erase_if(watched_, [this](const auto& each) {
    const Key* key = find(each.first);
    return key == nullptr || !key->awaits_write();
  });
  const Time next = now() + std::max<Duration>(kAskEvery, kAskPausePerKey * watched_.size());
  for (auto& [id, key] : watched_) {
    if (key.is_asking || now() < key.ask_at) continue;
    key.is_asking = true;
    key.ask_at = next;
    const resp::OwnedRequest owned(std::array<std::string_view, 2>{"PTTL", key.name});
    const resp::Request request = owned.get();
    data_.ask(command::Call(*catalog_.find(request.args), request), resp::Lane(key.db),
              [this, id = id, asked = data_.requests().take_ticket(),
               at = now()](const resp::Reply& reply) { on_lifetime(id, asked, at, reply); });
  }
}

void Rebuilds::release_misses() {
  for (Miss& miss : std::exchange(misses_, {})) {
    Request& request = *miss.request;
    const std::shared_ptr<Seat> seat = request.client_is_there() ? miss.seat.lock() : nullptr;
    const Verdict verdict = seat ? judge(miss, seat) : Verdict::kPass;
    if (verdict == Verdict::kHold) {
      misses_.push_back(std::move(miss));
      continue;
    }
    if (verdict == Verdict::kReadAgain) {
      seat->client.read_again(request);
    } else if (verdict == Verdict::kOldValue) {
      miss.reply = old_value_of(*miss.read);
      seat->held_since = Time::max();
      ++counters_.old_values;
    } else if (seat) {
      make_rebuilder(miss, seat);
      if (miss.read->call.key_count() == 1)
        data_.cache().stampedes().on_miss(request.access.key_hash, request.spec, now());
    }
    request.PendingReply::complete(resp::Reply::of(miss.reply));
  }
}

void Rebuilds::on_alarm() {
  if (now() < rests_until_) return ring_soon();
  size_t work = watched_.size();
  for (const Miss& miss : misses_) work += miss.keys.size();
  rests_until_ = now() + kRestPerMiss * work;
  release_misses();
  ask_redis();
  if (!misses_.empty() || !watched_.empty()) alarm_.ring_at(now() + kAskEvery);
}

}  // namespace heatsink::proxy
