#include "heatsink/hot/hot_cache.h"

namespace heatsink::hot {
namespace {

constexpr size_t kFewestCandidates = 1024;
// hks_map drops half of them when it is full, and what is cached must stay well clear of that.
constexpr size_t kCandidatesPerEntry = 4;

}  // namespace

HotCache::HotCache(const config::Config& config, uint64_t seed, Locate locate, Time now)
    : seed_(seed),
      locate_(std::move(locate)),
      hks_map_([this](HotCommand& command) { release(command); }),
      hkc_map_(counters_),
      hk_record_map_(seed, now),
      slice_end_(now + kSliceLength) {
  configure(config);
}

void HotCache::configure(const config::Config& config) {
  min_qps_ = config.min_qps;
  hks_map_.configure(std::max(kFewestCandidates, kCandidatesPerEntry * config.cache_count),
                     min_qps_);
  hkc_map_.configure(config);
  hk_record_map_.configure(config, hks_map_.capacity());
  elect();
}

// A cacheable command is told apart by all its arguments, any other by its first key.
uint64_t HotCache::identify(const Access& access, uint64_t first_key_hash) const {
  const resp::Request& request = access.call.request();
  const bool by_arguments = request.args.size() > 2 && is_cacheable(access.call);
  const uint64_t content =
      by_arguments ? hash_bytes(request.encoded_arguments(), ~seed_) : first_key_hash;
  const uint64_t variant = static_cast<uint64_t>(access.lane.db) << 32 |
                           access.call.spec().number << 1 | (is_cacheable(access.call) ? 1U : 0U);
  return content ^ scramble(variant);
}

Decision HotCache::look_up(const Access& access, Time now) {
  if (now >= slice_end_) advance(now);
  const uint64_t key_hash = hash_key(access.call.key(0));
  Candidate* candidate = hks_map_.count(identify(access, key_hash));
  if (candidate == nullptr || (!candidate->hot && candidate->total <= min_qps_)) {
    note_forwarded(access, key_hash);
    return {};
  }
  if (!candidate->hot) promote(*candidate, access, now);

  HotCommand& command = *candidate->hot;
  Decision decision{.command = &command};
  if (command.admitted && access.via == Via::kShared && command.is(access)) {
    decision = hkc_map_.look_up(command, access, now);
    if (decision.action == Decision::Action::kWait) return decision;
  } else {
    note_forwarded(access, key_hash);
  }
  decision.sampled = hk_record_map_.observe(command, decision.spares_redis(), now);
  return decision;
}

void HotCache::note_forwarded(const Access& access, uint64_t first_key_hash) {
  // A write needs no note: it drops every reply from before it.
  if (hkc_map_.empty() || access.call.spec().changes_keys()) return;
  hkc_map_.note_forwarded(access, first_key_hash);
  for (size_t i = 1; i < access.call.key_count(); ++i) {
    hkc_map_.note_forwarded(access, hash_key(access.call.key(i)));
  }
}

void HotCache::promote(Candidate& candidate, const Access& access, Time now) {
  const command::Call& call = access.call;
  candidate.hot =
      std::make_unique<HotCommand>(candidate.id, access, locate_(call.key(0), access.lane.db), now);
  ++counters_.hot_commands;
  if (!candidate.hot->cacheable) return;
  std::vector<uint64_t>& hashes = candidate.hot->key_hashes;
  for (size_t i = 0; i < call.key_count(); ++i) hashes.push_back(hash_key(call.key(i)));
  std::ranges::sort(hashes);
  hashes.erase(std::unique(hashes.begin(), hashes.end()), hashes.end());
  hkc_map_.admit_if_room(*candidate.hot);
}

void HotCache::release(HotCommand& command) {
  hkc_map_.evict(command);
  --counters_.hot_commands;
}

void HotCache::demote(Candidate& candidate) {
  release(*candidate.hot);
  candidate.hot.reset();
}

void HotCache::land(const Flight& flight, const resp::Reply& reply, Time now) {
  const Candidate* candidate = hks_map_.find(flight.command_id);
  if (candidate != nullptr && candidate->hot) hkc_map_.land(*candidate->hot, flight, reply, now);
}

void HotCache::begin_write(const Access& access, WrittenKeys& keys, Time now) {
  if (access.call.spec().may_change_any_key()) {
    ++keys.writes_of_any_key;
    hkc_map_.ledger().begin_all(access);
    hkc_map_.invalidate_all();
    return;
  }
  for (size_t i = 0; i < access.call.key_count(); ++i) {
    const uint64_t key_hash = keys.hashes.emplace_back(hash_key(access.call.key(i)));
    hkc_map_.ledger().begin(key_hash, access);
    hkc_map_.invalidate(key_hash, now);
  }
}

void HotCache::end_write(const WrittenKeys& keys) {
  hkc_map_.ledger().end_all(keys.writes_of_any_key);
  for (const uint64_t key_hash : keys.hashes) hkc_map_.ledger().end(key_hash);
}

void HotCache::drop_for_tracker(std::optional<std::string_view> key) {
  if (key) {
    hkc_map_.drop_key(hash_key(*key));
  } else {
    hkc_map_.drop_all();
  }
}

void HotCache::on_topology_change() {
  hkc_map_.ledger().forget_lanes();
  demote_all();
}

void HotCache::demote_all() {
  for (Candidate& candidate : hks_map_.candidates()) {
    if (candidate.hot) demote(candidate);
  }
}

void HotCache::on_sample(uint64_t command_id, Duration latency, size_t reply_bytes) {
  hk_record_map_.add_latency(command_id, latency);
  const Candidate* candidate = hks_map_.find(command_id);
  if (candidate != nullptr && candidate->hot) candidate->hot->reply_bytes = reply_bytes;
}

void HotCache::advance(Time now) {
  slice_end_ = std::max(slice_end_, now - Seconds(2));  // After a long stall.
  for (; slice_end_ <= now; slice_end_ += kSliceLength) {
    // Just before a slice is forgotten, the counts cover a whole second.
    if (++slices_passed_ % kSlices == 0) elect();
    hks_map_.next_slice();
  }
}

void HotCache::elect() {
  PoolVector<const Candidate*> running;
  for (Candidate& candidate : hks_map_.candidates()) {
    if (!candidate.hot) continue;
    if (candidate.total <= min_qps_) {
      demote(candidate);
    } else if (candidate.hot->cacheable) {
      running.push_back(&candidate);
    }
  }
  std::ranges::sort(running, std::greater(), [](const Candidate* candidate) {
    return std::pair(candidate->total, candidate->hot->admitted);
  });
  PoolVector<HotCommand*> ranked;
  for (const Candidate* candidate : running) ranked.push_back(candidate->hot.get());
  hkc_map_.elect(ranked);
}

void HotCache::report(Time now, report::RowQueue& curr_queue) {
  advance(now);
  const bool closing = window_is_over(now);
  const Duration into_slice = now - (slice_end_ - kSliceLength);
  for (const Candidate& candidate : hks_map_.candidates()) {
    if (!candidate.hot) continue;
    const Duration over =
        into_slice + kSliceLength * static_cast<int64_t>(hks_map_.age_in_slices(candidate));
    const CountedRate rate{candidate.total, std::max<Duration>(over, kSliceLength)};
    if (closing) {
      hk_record_map_.stamp(*candidate.hot, rate, now, curr_queue);
    } else {
      hk_record_map_.report_news(*candidate.hot, rate, curr_queue);
    }
  }
  if (closing) hk_record_map_.next_window(now, curr_queue);
  curr_queue.trim();
}

report::CacheCounters HotCache::counters() const {
  report::CacheCounters counters = counters_;
  counters.candidates_dropped = hks_map_.dropped();
  counters.records_dropped = hk_record_map_.dropped();
  return counters;
}

}  // namespace heatsink::hot
