#include "heatsink/proxy/request/meter.h"

#include <glog/logging.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "heatsink/base/pool.h"
#include "heatsink/base/text.h"
#include "heatsink/report/load.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::proxy {
namespace {

constexpr uint64_t kTicksPerShortest = 50;
constexpr Micros kStandsOutBy{200};
constexpr Micros kUnmeasuredTurn{250};
constexpr float kLeastMicros = 1;  // About what Redis takes to read, run and answer a plain GET.
// A sender with this share of a shard is timed more often, if TIME can resolve its requests.
constexpr double kNotablePercent = 2;
constexpr float kResolvedMicros = 8;

// From TIME's reply.
std::optional<Micros> time_in(std::string_view reply) {
  if (!reply.starts_with("*2\r\n$")) return std::nullopt;
  std::string_view rest = resp::elements_of(reply);
  const std::optional<int64_t> seconds = parse_integer(resp::text_in(resp::take_value(rest)));
  const std::optional<int64_t> micros = parse_integer(resp::text_in(rest));
  if (!seconds || !micros) return std::nullopt;
  return Seconds(*seconds % 1'000'000'000) + Micros(*micros % 1'000'000);
}

}  // namespace

Meter::Meter(const config::Config& config, const hot::Policies& policies, Backends& backends,
             SlowLog& slow_log, TurnClock& clock, report::ProxyCounters& counters, uint64_t seed)
    : config_(config),
      backends_(backends),
      slow_log_(slow_log),
      clock_(clock),
      counters_(counters),
      sampler_(seed),
      loads_(policies, sampler_,
             [&backends](const hot::Job& job, std::optional<std::string_view> key) {
               return backends.name_of(key ? backends.shard_of(*key, job.db)
                                           : static_cast<routing::ShardId>(job.shard));
             }) {
  loads_.configure(config);
}

std::shared_ptr<Observation> Meter::observe(const hot::Job& job, const Caller* caller,
                                            bool is_alone) {
  const uint32_t stands_for = caller != nullptr ? sampler_.take(job.key_hash, caller->stratum) : 1;
  const uint64_t kind = job.kind();
  auto made =
      make_pooled<Observation>(Observation{.kind = kind,
                                           .stands_for = stands_for,
                                           .forecast = book_.foresee(job, kind, clock_.now()),
                                           .shard = static_cast<routing::ShardId>(job.shard),
                                           .since = clock_.now()});
  Observation& seen = *made;
  book_.count_requests(seen.stands_for);
  // Until a reply shows what they cost, only a few clients' reads go at once.
  if (seen.forecast.is_unmeasured && is_alone && job.spec.only_reads())
    seen.forecast.turn = std::max(seen.forecast.turn, kUnmeasuredTurn);
  if (const auto key = job.first_key()) seen.key_is_hot = loads_.why_is_hot(*key, job.db);
  return made;
}

float Meter::micros_for_parties(const Observation& seen, const hot::Job& job, Caller& caller) {
  const bool is_slow = job.is_transaction() || SlowLog::may_be_slow(job.calls.front());
  if (is_slow || seen.forecast.is_costly())
    return std::max(sender_costs_.micros_of(caller.sender().id, seen.forecast), kLeastMicros);
  const auto known = cost_of_quick ? cost_of_quick(seen.shard, caller.id()) : std::nullopt;
  return known ? std::chrono::duration<float, std::micro>(*known).count() : kLeastMicros;
}

void Meter::count(Observation& seen, const hot::Job& job, bool sent, Caller& caller) {
  const hot::Sender& sender = caller.sender();
  caller.stratum = hot::Sampler::stratum_of_sender(sender.id);
  seen.is_counted = true;
  const hot::Forecast& cost = seen.forecast;
  const report::Load one{1, sent ? 1.0 : 0, cost.micros, sent ? cost.micros : 0,
                         std::max<double>(cost.bytes, static_cast<double>(job.request_bytes()))};
  seen.records =
      loads_.add(job, seen.kind, one * seen.stands_for, cost.is_costly(), sender, clock_.now());
  if (sent && seen.is_costly() && config_.slow_lane)
    loads_.add_fates(seen.records, report::Fates{.costly = 1} * seen.stands_for);

  seen.is_charged = sent;
  seen.micros_charged = sent ? micros_for_parties(seen, job, caller) : 0;
  const report::Load at_shard =
      report::Load{.sent = one.sent, .busy_micros = seen.micros_charged} * seen.stands_for;
  report::Load whole =
      report::Load{.requests = 1, .bytes = static_cast<double>(job.request_bytes())} *
      seen.stands_for;
  seen.parties = parties_.add(job, sender, whole += at_shard, clock_.now());
  if (!job.spec.goes_to_all_shards()) return;
  for (const routing::Shard& shard : backends_.topology.shards()) {
    hot::PartyTable::Entry there = seen.parties;
    there.shard = static_cast<uint32_t>(shard.id());
    if (shard.id() != seen.shard) parties_.adjust(there, at_shard);
  }
}

void Meter::refund(Observation& seen) {
  if (!std::exchange(seen.is_charged, false)) return;
  parties_.adjust(seen.parties,
                  report::Load{.sent = -1, .busy_micros = -seen.micros_charged} * seen.stands_for);
}

report::PartyRows Meter::party_rows() const {
  return parties_.rows(
      [this](uint32_t shard) { return backends_.name_of(static_cast<routing::ShardId>(shard)); },
      clock_.now());
}

void Meter::before_sending(const std::shared_ptr<Observation>& seen, const hot::Job& job,
                           const hot::Access& access, routing::Links* links) {
  seen->is_sent = true;
  seen->since = clock_.now();
  seen->request_bytes = job.request_bytes();
  seen->is_on_one_shard = job.key_count() == 1 || (job.key_count() > 1 && !job.spec.splits());
  seen->scope = access.lane.scope();
  seen->ticket = access.ticket;
  const bool is_shown =
      !seen->records.empty() || (seen->micros_charged >= kResolvedMicros &&
                                 parties_.busy_percent_of_sender(seen->parties) >= kNotablePercent);
  seen->is_timed = book_.on_sent(seen->forecast, may_time(access.lane), is_shown, clock_.now());
  if (!seen->is_timed) return;
  ++counters_.timed_requests;
  ask_time(seen, access.lane, links);
  ask_time(seen, access.lane, links);
}

void Meter::ask_time(const std::shared_ptr<Observation>& seen, const resp::Lane& lane,
                     routing::Links* links) {
  backends_.ask_time(seen->shard, lane, links,
                     [this, seen](const resp::Reply& reply) { on_time(*seen, reply); });
}

std::optional<Micros> Meter::read_time(const resp::Reply& reply, uint64_t scope) {
  if (reply.bytes.starts_with("-NOPERM") || reply.bytes.starts_with("-ERR unknown command")) {
    LOG_IF(WARNING, !std::exchange(has_warned_, true))
        << "a backend refuses TIME, so heatsink can only estimate what requests cost: "
        << printable(resp::first_line(reply.bytes));
    time_refused_until_[scope] = clock_.now() + Seconds(60);
  }
  return time_in(reply.bytes);
}

void Meter::on_time(Observation& seen, const resp::Reply& reply) {
  const std::optional<Micros> time = read_time(reply, seen.scope);
  if (!time) return;
  auto& [first, before, after] = seen.times;
  seen.times[seen.times_heard++] = time->count();
  // A request that was redirected, or held back for that, ran at another time.
  if (seen.times_heard < 3 || (seen.is_on_one_shard && !seen.ran_between)) return;

  const int64_t of_time_itself = std::clamp<int64_t>(before - first, 0, 5);
  const int64_t micros = std::max<int64_t>(after - before, 0) - of_time_itself;
  book_.on_timed(seen.forecast, static_cast<float>(micros));
  if (seen.is_charged) {
    sender_costs_.on_timed(seen.parties.parties[0], seen.forecast, static_cast<float>(micros));
    parties_.adjust(seen.parties,
                    {.busy_micros = static_cast<double>(micros) - seen.micros_charged});
  }
  slow_log_.on_timed(seen.ticket, Micros(micros));
  note_round_trip(seen.shard, clock_.now() - seen.since - Micros(micros));
}

void Meter::on_reply(Observation& seen, const resp::Reply& reply) {
  seen.ran_between = seen.times_heard == 2 && !reply.unanswered;
  const Duration round_trip = clock_.now() - seen.since;
  hot::Finding finding{seen.request_bytes + reply.bytes.size(), reply.unanswered, seen.is_timed,
                       round_trip};
  if (!reply.unanswered) {
    RoundTrips& trips = note_round_trip(seen.shard, round_trip);
    finding.delay = round_trip - trips.shortest();
    finding.stood_out = round_trip > 2 * trips.usual + kStandsOutBy;
    trips.usual += trips.usual == Duration::zero() ? round_trip : (round_trip - trips.usual) / 64;
  }
  book_.on_reply(seen.forecast, finding);
}

Meter::RoundTrips& Meter::note_round_trip(routing::ShardId shard, Duration round_trip) {
  RoundTrips& trips = round_trips_[shard];
  trips.shortest_now = std::clamp(round_trip, Duration::zero(), trips.shortest_now);
  return trips;
}

void Meter::tick(const routing::ShardIds& servers) {
  std::erase_if(round_trips_, [&](const auto& entry) { return !servers.contains(entry.first); });
  sampler_.next_slice();
  std::erase_if(time_refused_until_,
                [this](const auto& refusal) { return refusal.second <= clock_.now(); });
  book_.tick(clock_.now());
  loads_.tick(clock_.now());
  parties_.tick(clock_.now());
  if (++ticks_ % kTicksPerShortest != 0) return;
  for (auto& [shard, trips] : round_trips_) {
    if (trips.shortest_now != Duration::max())
      trips.shortest_before = std::exchange(trips.shortest_now, Duration::max());
  }
}

}  // namespace heatsink::proxy
