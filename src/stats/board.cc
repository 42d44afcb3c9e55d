#include "heatsink/stats/board.h"

#include <algorithm>

namespace heatsink::stats {

namespace {

constexpr size_t kTrendPoints = 60;

void extend(std::vector<double>& trend, double qps) {
  if (trend.size() == kTrendPoints) trend.erase(trend.begin());
  trend.push_back(qps);
}

}  // namespace

void Board::drain(report::Exchange& exchange) {
  if (!exchange.collect(incoming_, snapshot_)) return;
  for (const report::HotRow& row : incoming_.take_all()) take(row);

  size_t kept = 0;
  for (const Listed* listed : hottest(SIZE_MAX)) {
    // A row stands for the rest of its window and all of the next.
    const bool has_cooled = listed->row.window + 1 < snapshot_.window;
    if (!has_cooled && ++kept <= report::RowQueue::kCapacity) continue;
    rows_crowded_out_ += has_cooled ? 0 : 1;
    unlist(listed->row.id);
  }

  follow_loads();
  follow_memory();
  earlier_.push_back(snapshot_);
  while (earlier_.size() > 2 && snapshot_.taken - earlier_[1].taken >= Seconds(1))
    earlier_.pop_front();
  if (timeline_.add(snapshot_)) {
    for (auto& [id, listed] : listed_) extend(listed.trend, listed.row.qps());
    for (const report::LoadRow& row : snapshot_.loads)
      extend(load_trends_[row.id], row.load.requests);
  }
  departures_.update(snapshot_.fleet.get(), snapshot_.taken);
  alerts_.update(*this);
}

void Board::take(const report::HotRow& row) {
  if (row.has_cooled) {
    if (listed_.contains(row.id)) unlist(row.id);
    return;
  }
  Listed& listed = listed_[row.id];
  Episode& episode = listed.episode;
  if (!episode.label) episode = episodes_.resume(row.id, row.hot_since);
  if (!episode.label) episode.start_ms = snapshot_.unix_ms_at(row.hot_since);
  episode.label = row.label;
  episode.end_ms = std::max(episode.start_ms, snapshot_.unix_ms_at(row.last_seen));
  if (row.sustained_qps() > episode.peak_qps) {
    episode.peak_qps = row.sustained_qps();
    episode.senders_at_peak = row.senders;
    episode.samples_at_peak = row.samples.requests;
  }
  episode.peak_busy_percent = std::max(episode.peak_busy_percent, row.busy_percent());
  episode.reason = row.reason;
  listed.row = row;
}

void Board::follow_loads() {
  std::map<uint64_t, Episode> ended = std::exchange(load_episodes_, {});
  for (const report::LoadRow& row : snapshot_.loads) {
    load_trends_.try_emplace(row.id);
    auto known = ended.extract(row.id);
    Episode& episode = load_episodes_[row.id] =
        known ? std::move(known.mapped()) : past_load_episodes_.resume(row.id, *row.hot_since);
    if (!episode.label) episode.start_ms = snapshot_.unix_ms_at(*row.hot_since);
    episode.label = row.label;
    episode.end_ms = snapshot_.taken_unix_ms;
    episode.reason = row.reason;
    episode.peak_busy_percent = std::max(episode.peak_busy_percent, row.load.busy_percent());
    if (row.load.requests <= episode.peak_qps) continue;
    episode.peak_qps = row.load.requests;
    episode.senders_at_peak = row.senders;
    episode.samples_at_peak = row.samples;
    episode.commands_at_peak.clear();
    for (const auto& command : row.commands) episode.commands_at_peak.push_back(command.name);
  }
  for (auto& [id, episode] : ended) {
    past_load_episodes_.add(std::move(episode));
    load_trends_.erase(id);
  }
}

void Board::follow_memory() {
  auto known = std::exchange(memory_trends_, {});
  for (const report::BackendStatus& backend : snapshot_.backends) {
    if (backend.memory)
      (memory_trends_[backend.name] = std::move(known[backend.name])).add(*backend.memory);
  }
}

std::optional<MemoryTrend::Forecast> Board::memory_forecast(const std::string& backend) const {
  const auto trend = memory_trends_.find(backend);
  return trend != memory_trends_.end() ? trend->second.forecast() : std::nullopt;
}

const report::PartyRow* Board::filler_of(const std::string& backend, bool is_prefix) const {
  const report::PartyRow* filler = nullptr;
  // Redis may well take several times a small request's bytes to store it.
  double most = memory_forecast(backend).value_or(MemoryTrend::Forecast()).bytes_per_second / 8;
  for (const report::PartyRow& row : *snapshot_.parties) {
    for (const auto& shard : row.shards) {
      if (row.party->is_prefix == is_prefix && shard.backend == backend && shard.load.stored > most)
        std::tie(filler, most) = std::pair(&row, shard.load.stored);
    }
  }
  return filler;
}

void Board::unlist(uint64_t id) { episodes_.add(std::move(listed_.extract(id).mapped().episode)); }

report::Overflows Board::overflows() const {
  report::Overflows all = snapshot_.proxy.overflows;
  all[report::Overflow::kHotkeyRows] = incoming_.dropped() + rows_crowded_out_;
  all[report::Overflow::kEpisodes] = episodes_.dropped() + past_load_episodes_.dropped();
  all[report::Overflow::kHttpConnections] = connections_crowded_out_;
  return all;
}

std::vector<const Listed*> Board::hottest(size_t limit) const {
  std::vector<const Listed*> ranked;
  ranked.reserve(listed_.size());
  for (const auto& [id, listed] : listed_) ranked.push_back(&listed);
  std::ranges::sort(ranked, std::greater(), [](const Listed* listed) {
    return std::pair(listed->row.qps(), listed->row.id);
  });
  ranked.resize(std::min(limit, ranked.size()));
  return ranked;
}

double Board::rate_since_earliest(uint64_t now, uint64_t then) const {
  const double seconds = to_seconds(snapshot_.taken - earlier_.front().taken);
  return seconds > 0 && now > then ? static_cast<double>(now - then) / seconds : 0;
}

double Board::qps() const {
  return rate_since_earliest(snapshot_.proxy.requests, earlier_.front().proxy.requests);
}

double Board::throttled_qps() const {
  return rate_since_earliest(snapshot_.proxy.throttled, earlier_.front().proxy.throttled);
}

double Board::error_qps() const {
  return rate_since_earliest(
      snapshot_.proxy.errors - snapshot_.proxy.throttled_replies,
      earlier_.front().proxy.errors - earlier_.front().proxy.throttled_replies);
}

double Board::backend_qps(const report::BackendStatus& backend) const {
  const auto& before = earlier_.front().backends;
  const auto same = std::ranges::find(before, backend.name, &report::BackendStatus::name);
  return rate_since_earliest(backend.requests, same == before.end() ? 0 : same->requests);
}

double Board::quota_rate(size_t position, uint64_t report::QuotaStatus::*counter) const {
  const report::Snapshot& before = earlier_.front();
  return rate_since_earliest(
      snapshot_.quotas[position].*counter,
      before.config->quotas == snapshot_.config->quotas ? before.quotas[position].*counter : 0);
}

}  // namespace heatsink::stats
