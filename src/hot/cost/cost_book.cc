#include "heatsink/hot/cost/cost_book.h"

#include <algorithm>
#include <utility>

#include "heatsink/base/hash.h"

namespace heatsink::hot {
namespace {

constexpr float kNoiseMicros = 20;
constexpr float kNoiseBytes = 32 << 10;

constexpr float kLongestSuspectedMicros = 2000;
constexpr float kTrialMicros = 250;

constexpr Millis kCostlyTimingPeriod{5};
constexpr Millis kBusyKeyTimingPeriod{10};
constexpr Micros kSlowDelay{200};
// A kind isn't timed until it has had this many replies, or has been waited for this long in all.
constexpr float kRepliesBeforeTiming = 32;
constexpr Millis kWaitBeforeTiming{20};
constexpr uint8_t kKindStandsOut = 4;
constexpr int kDoubtsPerCheapRequest = 6;
constexpr float kRequestsPerRoutineTiming = 16384;
constexpr float kMostSaved = 16;

bool spend(float& allowance) {
  if (allowance < 1) return false;
  --allowance;
  return true;
}

}  // namespace

CostBook::Entry* CostBook::find(uint64_t id) {
  for (Entry& entry : sets_[id % kSets]) {
    if (entry.id == id) return &entry;
  }
  return nullptr;
}

CostBook::Entry& CostBook::find_or_add(uint64_t id, size_t place, Time now) {
  Entry* entry = find(id);
  if (entry == nullptr) {
    // A flood of new keys must not push out what is costly, or a kind.
    entry = std::ranges::min_element(sets_[id % kSets], {}, [](const Entry& old) {
      return old.seen + (old.is_costly() || old.place >= kKeyPlaces ? Seconds(60) : Seconds(0));
    });
    set_watched(*entry, false);
    *entry = {.id = id, .place = static_cast<uint16_t>(place)};
  }
  if (now - std::exchange(entry->seen, now) > Seconds(1)) entry->was_slow = false;
  return *entry;
}

Forecast CostBook::foresee(const Job& job, uint64_t kind, Time now) {
  Forecast forecast;
  forecast.own_id = scramble(kind + job.db) ^ job.key_hash;
  forecast.kind_id = scramble(~kind + job.shard);
  if (job.key_hash == 0) forecast.own_id = forecast.kind_id;
  const Entry of_kind =
      find_or_add(forecast.kind_id, kKeyPlaces + job.spec.number % kKindPlaces, now);
  Entry& own = find_or_add(forecast.own_id, job.key_hash % kKeyPlaces, now);
  own.is_crowded |= own.is_unmeasured();
  review_watch(own);

  forecast.micros = (own.micros.is_known() ? own : of_kind).micros.mean();
  forecast.is_of_kind = !own.micros.is_known();
  forecast.bytes = (own.bytes.is_known() ? own : of_kind).bytes.mean();
  forecast.is_costly_on_its_key = own.is_costly();
  float turn = std::min(own.is_suspect() ? own.micros.suspected() : 0, kLongestSuspectedMicros);
  // Take a long turn, or a pool's whole pipelines would be queued at Redis before the timing came
  // back.
  if (own.is_on_trial) turn = std::max(turn, kTrialMicros);
  forecast.is_unmeasured =
      own.is_unmeasured() || (!own.bytes.is_known() && of_kind.is_unmeasured());
  // What a kind costs on large values says nothing about a key that is known to be small.
  const bool is_known_small = own.bytes.is_known() && own.bytes.mean() < kCostlyBytes;
  const bool is_kind_large = of_kind.was_timed_large || of_kind.bytes.mean() >= kCostlyBytes;
  const bool trusts_kind = of_kind.doubts == 0 && !(is_known_small && is_kind_large);
  if (own.is_costly() || (trusts_kind && forecast.is_costly()))
    turn = std::max({turn, forecast.micros, forecast.bytes / kBytesPerMicro});
  forecast.turn = Micros(static_cast<int64_t>(turn));
  return forecast;
}

bool CostBook::on_sent(const Forecast& forecast, bool may_time, bool is_on_busy_key, Time now) {
  Entry* own = find(forecast.own_id);
  Entry* kind = find(forecast.kind_id);
  if (own == nullptr || kind == nullptr) return false;
  own->is_out = kind->is_out = true;
  own->is_crowded &= may_time;
  if (!may_time || !is_worth_timing(*own, *kind, is_on_busy_key, now)) return false;
  own->timed = now;
  own->stood_out = 0;
  if (!own->micros.is_known()) {
    own->is_on_trial = own->is_crowded && own->was_slow;
    kind->timed = now;
    kind->stood_out = 0;
  }
  return true;
}

bool CostBook::is_worth_timing(const Entry& own, const Entry& kind, bool is_on_busy_key, Time now) {
  if (kind.familiarity < 1) return false;
  const Entry& source = own.micros.is_known() || own.is_suspect() ? own : kind;
  const Duration since = now - source.timed;
  // Such requests cost so much that timing them adds little.
  if (source.is_suspect() || source.micros.mean() >= kCostlyMicros)
    return since >= kCostlyTimingPeriod || source.is_suspect();
  const bool is_first_look = own.is_crowded && own.was_slow && !own.is_on_trial;
  if ((is_first_look || (is_on_busy_key && since >= kBusyKeyTimingPeriod)) && spend(for_busy_keys_))
    return true;

  const bool own_is_due = now - own.timed >= Seconds(own.stood_out > 0 ? 1 : 10);
  if (((own.stood_out > 0 || own.was_slow || own.is_costly()) && own_is_due) ||
      (kind.stood_out >= kKindStandsOut && now - kind.timed >= Seconds(1))) {
    return spend(on_suspicion_);
  }
  if (kind.timed == Time()) return spend(routine_) || spend(on_suspicion_);
  return routine_ >= kMostSaved && spend(routine_);
}

void CostBook::learn_size(Entry& entry, float bytes, bool is_of_key) {
  if (!is_of_key && entry.bytes.mean() >= kCostlyBytes) weigh_doubt(entry, bytes >= kCostlyBytes);
  // A reply's size is exact, so a key's is believed at once.
  const bool is_news =
      !entry.bytes.is_known() || entry.was_lost || (is_of_key && bytes > 4 * entry.bytes.mean());
  is_news ? entry.bytes.believe(bytes) : entry.bytes.add(bytes, kNoiseBytes);
}

void CostBook::on_reply(const Forecast& forecast, const Finding& finding) {
  Entry* own = find(forecast.own_id);
  const bool is_first_reply = own == nullptr || !own->bytes.is_known();
  const auto bytes = static_cast<float>(finding.bytes);
  for (Entry* entry :
       {own, forecast.own_id != forecast.kind_id ? find(forecast.kind_id) : nullptr}) {
    if (entry == nullptr) continue;
    entry->is_out = false;
    if (finding.was_timed || (!entry->is_on_trial && finding.delay <= kSlowDelay))
      entry->is_crowded = entry->is_on_trial = false;
    entry->familiarity += std::max(
        1 / kRepliesBeforeTiming,
        finding.unanswered
            ? 0
            : static_cast<float>(to_seconds(finding.round_trip) / to_seconds(kWaitBeforeTiming)));
    if (entry == own || is_first_reply || finding.unanswered) {
      if (!finding.unanswered) learn_size(*entry, bytes, entry == own);
      entry->was_slow = entry == own && finding.delay > kSlowDelay;
      entry->stood_out =
          finding.stood_out ? std::min<uint8_t>(entry->stood_out + 1, kKindStandsOut) : 0;
    }
    // The request can't have taken Redis longer than its round trip, so it has become cheaper.
    if (const auto most = static_cast<float>(1e6 * to_seconds(finding.round_trip));
        entry == own && !finding.unanswered && 4 * most < own->micros.mean())
      own->micros = {};
    entry->was_lost = finding.unanswered;
    review_watch(*entry);
  }
}

void CostBook::on_timed(const Forecast& forecast, float micros) {
  Entry* own = find(forecast.own_id);
  const bool is_new_key =
      own == nullptr || (!own->micros.is_known() && own->micros.suspected() == 0);
  Entry* kind =
      is_new_key && forecast.own_id != forecast.kind_id ? find(forecast.kind_id) : nullptr;
  for (Entry* entry : {own, kind}) {
    if (entry == nullptr) continue;
    if (entry == kind && kind->micros.mean() >= kCostlyMicros)
      weigh_doubt(*kind, micros >= kCostlyMicros);
    if (entry == kind && own != nullptr && micros >= kCostlyMicros)
      kind->was_timed_large = own->bytes.mean() >= kCostlyBytes;
    // A new key that costs what its kind is known to cost is believed at once.
    if (entry == own && !own->micros.is_known() && micros <= 2 * forecast.micros) {
      own->micros.believe(micros);
    } else {
      entry->micros.add(micros, kNoiseMicros);
    }
    review_watch(*entry);
  }
}

void CostBook::weigh_doubt(Entry& kind, bool proved_costly) {
  kind.doubts = proved_costly ? std::max(kind.doubts - 1, 0) : kDoubtsPerCheapRequest;
}

void CostBook::review_watch(Entry& entry) {
  const bool is_kind = entry.place >= kKeyPlaces;
  set_watched(entry,
              entry.is_costly() || entry.is_suspect() || entry.was_lost || entry.is_crowded ||
                  (!is_kind && entry.stood_out > 0 && entry.seen - entry.timed >= Seconds(1)));
}

void CostBook::set_watched(Entry& entry, bool watched) {
  if (std::exchange(entry.watched, watched) == watched) return;
  watch_list_[entry.place] += watched ? 1 : -1;
  watched_ += watched ? 1 : -1;
}

void CostBook::count_requests(uint32_t count) {
  routine_ = std::min(routine_ + static_cast<float>(count) / kRequestsPerRoutineTiming, kMostSaved);
}

void CostBook::tick(Time now) {
  on_suspicion_ = std::min(on_suspicion_ + 1, kMostSaved);
  for_busy_keys_ = std::min(for_busy_keys_ + 5, kMostSaved);
  for (size_t i = 0; i < kSets / 16 && watched_ > 0; ++i) {
    for (Entry& entry : sets_[swept_++ % kSets]) {
      if (now - entry.seen > (entry.is_costly() ? Seconds(600) : Seconds(1)))
        set_watched(entry, false);
    }
  }
}

}  // namespace heatsink::hot
