#include "heatsink/hot/hot_command.h"

#include "heatsink/base/text.h"
#include "heatsink/command/catalog.h"
#include "heatsink/report/shown.h"

namespace heatsink::hot {
namespace {

constexpr size_t kShownCommandBytes = 512;
// Each write through another instance takes the term away for a moment. A lapse this short isn't
// reported.
constexpr Millis kBriefLapse{100};
constexpr size_t kShownArgumentBytes = 128;

// Commands that aren't cached are shown without their other arguments: those are users' values.
std::string command_text(const command::Call& call) {
  std::string text = command::shown_name(call.spec());
  const std::string key = report::shown(call.key(0), report::Label::kShownKeyBytes);
  if (!call.is_cacheable()) return text + ' ' + key;
  for (const std::string_view arg : call.request().args.subspan(1)) {
    if (text.size() >= kShownCommandBytes) return text + " ...";
    text += ' ' + (arg == call.key(0) ? key : report::shown(arg, kShownArgumentBytes));
  }
  return text;
}

report::Label label_of(const Access& access, std::string backend, size_t rule) {
  report::Label label =
      report::label_of_key(access.call.key(0), access.lane.db(), std::move(backend));
  label.command = command_text(access.call);
  label.user = access.lane.login() ? printable(access.lane.login()->user) : "";
  label.rule = rule;
  return label;
}

std::vector<std::string> keys_to_keep(const command::Call& call) {
  if (!call.is_cacheable()) return {std::string(call.key(0).substr(0, command::kMaxCachedBytes))};
  std::vector<std::string> keys;
  for (size_t i = 0; i < call.key_count(); ++i) keys.emplace_back(call.key(i));
  std::ranges::sort(keys);
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

}  // namespace

HotCommand::HotCommand(uint64_t command_id, const Access& access, const Policy& its_policy,
                       std::string backend, size_t rule, Time now)
    : id(command_id),
      spec(&access.call.spec()),
      db(access.lane.db()),
      login(access.lane.login()),
      cacheable(access.call.is_cacheable()),
      policy(its_policy),
      min_qps_here(policy.min_qps),
      is_part(access.is_mget_key),
      arguments(cacheable ? access.call.request().encoded_arguments() : ""),
      keys(keys_to_keep(access.call)),
      label(std::make_shared<report::Label>(label_of(access, std::move(backend), rule))),
      request_bytes(access.call.request().bytes.size()),
      hot_since(now),
      last_news(now) {}

report::CacheState HotCommand::state() const {
  using enum report::CacheState;
  if (outcomes.share(Outcome::kLost) > 0.5) return kFailing;
  if (outcomes.share(Outcome::kThrottled) > 0.5) return kThrottled;
  if (spec->effect == command::Effect::kWrite) return kWrite;
  if (!cacheable) return kUncacheable;
  if (!policy.cache) return kExcluded;
  const std::array bypasses{std::pair(outcomes.share(Outcome::kInTransaction), kInTransaction),
                            std::pair(outcomes.share(Outcome::kWatched), kWatched),
                            std::pair(outcomes.share(Outcome::kTracked), kTracked)};
  if (bypasses[0].first + bypasses[1].first + bypasses[2].first > 0.5)
    return std::ranges::max(bypasses).second;
  if (policy.linearizable) return kShared;
  if (!pays) return kUnprofitable;
  if (!admitted) return kNoRoom;
  if (churn.churning()) return kChurning;
  if (backend_is_down && policy.stale > Duration::zero()) return kStale;
  if (goes_with_cold_keys) return kShared;
  if (last_seen - kBriefLapse > without_term_since) return kUnconfirmed;
  return answered_with_error ? kUncacheable : kCached;
}

}  // namespace heatsink::hot
