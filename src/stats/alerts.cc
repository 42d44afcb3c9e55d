#include "heatsink/stats/alerts.h"

#include <glog/logging.h>

#include <cmath>
#include <optional>

#include "heatsink/base/text.h"
#include "heatsink/stats/board.h"

namespace heatsink::stats {
namespace {

constexpr size_t kMostCommandAlerts = 100;

constexpr size_t kResolvedKept = 200;
// An alert ends at this share of the rate that raises it.
constexpr double kCalmShare = 0.7;
constexpr size_t kBaselineSeconds = 300;
constexpr size_t kFewestBaselineSeconds = 30;
constexpr size_t kSurgeSeconds = 3;
// Most applications get an error now and then, such as NOSCRIPT.
constexpr double kFewestErrorsPerSecond = 5;
constexpr double kSmallestErrorShare = 0.01;

// Names hot commands or keys in alerts. A long name is cut, so that it matches the cut name that
// other members of a fleet send, unless that would make two of this instance's own look alike.
class Subjects {
 public:
  void add_own(const std::string& name, int db) { ++owners_[spell(name, db, kCutAfter)]; }
  // Gives nothing for a fleet's name that could stand for several of this instance's.
  std::optional<std::string> of(const std::string& name, int db, bool is_own) {
    std::string cut = spell(name, db, kCutAfter);
    if (owners_[cut] <= 1) return cut;
    return is_own ? std::optional(spell(name, db, SIZE_MAX)) : std::nullopt;
  }

 private:
  static constexpr size_t kCutAfter = 200;

  static std::string spell(const std::string& name, int db, size_t most) {
    return printable(name, most) + (db == 0 ? "" : concat({" (db ", std::to_string(db), ")"}));
  }

  std::map<std::string, int> owners_;
};

}  // namespace

void Alerts::update(const Board& board) {
  const report::Snapshot& now = board.snapshot();
  Conditions found;
  left_out_ = 0;
  find_hot_commands(board, found);
  find_hot_loads(board, found);
  find_surge(board, found);
  find_refusals(board, found);
  find_backend_faults(board, found);
  find_full_shards(board, found);
  find_own_faults(board, found);
  find_other_placements(board, found);

  std::erase_if(since_, [&](const auto& entry) { return !found.contains(entry.first); });
  for (const auto& [id, alert] : active_) {
    if (found.contains(id)) continue;
    LOG(INFO) << "resolved " << Alert::kKindNames[alert.kind] << ": " << alert.subject;
    resolved_.emplace_back(alert).resolved_ms = now.taken_unix_ms;
    resolved_.back().message = alert.worst_message;
    if (resolved_.size() > kResolvedKept) resolved_.pop_front();
  }
  std::erase_if(active_, [&](const auto& entry) { return !found.contains(entry.first); });

  for (const auto& [id, condition] : found) {
    const Time since = since_.try_emplace(id, now.taken).first->second;
    if (now.taken - since < condition.must_last) continue;
    const auto [entry, is_new] =
        active_.try_emplace(id, Alert{id.first, id.second, "", now.taken_unix_ms});
    LOG_IF(WARNING, is_new) << "alert " << Alert::kKindNames[id.first] << ": " << condition.message;
    Alert& alert = entry->second;
    alert.message = condition.message;
    alert.excess = condition.excess;
    if (alert.excess <= alert.worst_excess) continue;
    alert.worst_excess = alert.excess;
    alert.worst_message = alert.message;
  }
}

std::vector<const Alert*> Alerts::worst_first() const {
  std::vector<const Alert*> all;
  for (const auto& [id, alert] : active_) all.push_back(&alert);
  std::ranges::stable_sort(all, std::greater(), [](const Alert* alert) {
    const bool is_load = alert->kind == Alert::kHotKey || alert->kind == Alert::kHotKind;
    // Sizes are compared by powers of two, so that alerts of about one size keep their order.
    return std::tuple(alert->kind == Alert::kBackendDown,
                      alert->kind == Alert::kBackendRefusesWrites, alert->is_critical(),
                      alert->kind == Alert::kBackendMemory, alert->kind == Alert::kThrottled,
                      is_load, alert->kind != Alert::kHotCommand, std::ilogb(alert->excess));
  });
  return all;
}

void Alerts::find_hot_commands(const Board& board, Conditions& found) {
  const auto alert_qps = static_cast<double>(board.snapshot().config->alert_qps);
  size_t count = std::ranges::count(active_, Alert::kHotCommand,
                                    [](const auto& entry) { return entry.first.first; });
  Subjects subjects;
  const std::vector<const Listed*> own = board.hottest(SIZE_MAX);
  for (const Listed* listed : own)
    subjects.add_own(listed->row.label->command, listed->row.label->db);
  const auto consider = [&](const report::Label& label, double qps, std::string_view where) {
    if (qps <= kCalmShare * alert_qps) return;
    const std::optional<std::string> subject = subjects.of(label.command, label.db, where.empty());
    if (!subject) return;
    const Id id{Alert::kHotCommand, *subject};
    if (found.contains(id) || (!active_.contains(id) && (qps <= alert_qps || !has_room(count))))
      return;
    found[id] = {concat({id.second, " takes ", whole_text(qps), " requests a second", where,
                         ", on ", label.backend}),
                 {},
                 qps / alert_qps};
  };
  for (const Listed* listed : own) consider(*listed->row.label, listed->row.sustained_qps(), "");
  if (const auto& fleet = board.snapshot().fleet) {
    for (const report::FleetRow& row : fleet->rows)
      consider(*row.label, static_cast<double>(row.qps), " across the fleet");
  }
}

// Only what reaches Redis counts. A command that the cache absorbs has an alert of its own.
void Alerts::find_hot_loads(const Board& board, Conditions& found) {
  const report::Snapshot& now = board.snapshot();
  size_t count = std::ranges::count_if(active_, [](const auto& entry) {
    return entry.first.first == Alert::kHotKey || entry.first.first == Alert::kHotKind;
  });
  const auto name_of = [](const report::LoadRow& row) {
    return row.is_kind() ? concat({row.label->command, " on ", row.label->backend})
                         : row.label->key;
  };
  Subjects subjects;
  for (const report::LoadRow& row : now.loads) subjects.add_own(name_of(row), row.label->db);
  const auto consider = [&](const report::LoadRow& row, std::string_view where) {
    const report::Label& label = *row.label;
    const std::optional<std::string> subject = subjects.of(name_of(row), label.db, where.empty());
    if (!subject) return;
    const std::string& name = row.is_kind() ? label.command : *subject;
    const Id id{row.is_kind() ? Alert::kHotKind : Alert::kHotKey, *subject};
    const double excess = std::max(row.load.sent / static_cast<double>(now.config->alert_qps),
                                   row.load.busy_percent() / now.config->alert_busy_percent);
    if (found.contains(id) ||
        (active_.contains(id) ? excess <= kCalmShare : excess <= 1 || !has_room(count)))
      return;
    found.try_emplace(
        id, Condition{concat({name, " takes ", whole_text(row.load.busy_percent()), "% of ",
                              label.backend, "'s time, with ", whole_text(row.load.sent),
                              " requests a second", where}),
                      Seconds(1), excess});
  };
  for (const report::LoadRow& row : now.loads) consider(row, "");
  for (size_t i = 0; now.fleet && i < now.fleet->loads.size(); ++i)
    consider(now.fleet->loads[i], " across the fleet");
}

// The baseline is a median, so a surge becomes the new normal only after half of that time.
void Alerts::find_surge(const Board& board, Conditions& found) const {
  const std::deque<Timeline::Point>& points = board.timeline().points();
  if (points.size() < kFewestBaselineSeconds) return;
  std::vector<double> rates;
  for (size_t i = points.size() - std::min(points.size(), kBaselineSeconds); i < points.size(); ++i)
    rates.push_back(points[i].qps);
  const auto [least, most] = std::ranges::minmax(std::span(rates).last(kSurgeSeconds));
  const auto middle = rates.begin() + std::ssize(rates) / 2;
  std::ranges::nth_element(rates, middle);

  const config::Config& config = *board.snapshot().config;
  const double limit = std::max(*middle * static_cast<double>(config.alert_surge_factor),
                                *middle + static_cast<double>(config.min_qps));
  const Id id{Alert::kTrafficSurge, "all traffic"};
  if (active_.contains(id) ? most > *middle + kCalmShare * (limit - *middle) : least > limit) {
    found[id] = {concat({"traffic reached ", whole_text(most),
                         " requests a second, against a usual ", whole_text(*middle)}),
                 {},
                 most / limit};
  }
}

void Alerts::find_refusals(const Board& board, Conditions& found) const {
  const auto consider = [&](const Id& id, double excess, Duration must_last, std::string message) {
    if (excess >= (active_.contains(id) ? kCalmShare : 1))
      found[id] = {std::move(message), must_last, excess};
  };
  const double errors = board.error_qps();
  consider({Alert::kErrors, "all traffic"},
           errors / std::max(kFewestErrorsPerSecond, kSmallestErrorShare * board.qps()), Seconds(2),
           concat({whole_text(errors), " requests a second get an error, which is ",
                   whole_text(100 * errors / std::max({board.qps(), errors, 1.0})), "% of all"}));
  consider({Alert::kThrottled, "all traffic"}, board.throttled_qps(), Seconds(1),
           concat({whole_text(board.throttled_qps()),
                   " requests a second are refused under limit_qps, such as ",
                   board.snapshot().last_throttled}));
}

bool Alerts::has_room(size_t& count) {
  if (count++ < kMostCommandAlerts) return true;
  ++left_out_;
  return false;
}

}  // namespace heatsink::stats
