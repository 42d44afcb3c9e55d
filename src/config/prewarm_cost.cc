#include "heatsink/config/prewarm_cost.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "heatsink/base/text.h"
#include "heatsink/command/call.h"
#include "heatsink/command/catalog.h"
#include "heatsink/config/rule_set.h"
#include "heatsink/resp/owned_request.h"

namespace heatsink::config {
namespace {

// This is a few percent of what one Redis can run.
constexpr int64_t kMostQuietPrewarmCommands = 5000;
constexpr double kProtocols = 2;

std::set<std::string> keys_read_by(const Words& words) {
  static const command::Catalog catalog;
  const resp::OwnedRequest owned(words);
  const resp::Request request = owned.get();
  const command::Spec* spec = catalog.find(request.args);
  // Only a backend knows the keys of a module's command. Most have one, as the first argument.
  if (spec == nullptr) return {words.size() > 1 ? words[1] : ""};
  const command::Call call(*spec, request);
  std::set<std::string> keys;
  for (size_t i = 0; i < call.key_count(); ++i) keys.emplace(call.key(i));
  return keys;
}

}  // namespace

// The period is short enough for a check to fall between a reply's half-life and its end.
Millis prewarm_period(const Config& config) {
  int64_t shortest_ms = config.expire_ms;
  for (const Rule& rule : config.rules)
    shortest_ms = std::min(shortest_ms, rule.expire_ms.value_or(shortest_ms));
  return Millis(std::clamp<int64_t>(shortest_ms / 4, 2, 25));
}

double prewarm_commands_per_second(const Config& config) {
  const RuleSet rules(config.rules);
  const Rule no_rule;
  const Millis period = prewarm_period(config);
  std::set<Words> cached;
  double total = 0;
  for (const Words& words : config.prewarm) {
    if (std::cmp_greater_equal(cached.size(), config.cache_count)) break;
    if (!cached.insert(words).second) continue;
    const std::set<std::string> keys = keys_read_by(words);
    int64_t expire_ms = INT64_MAX;
    bool coherent = false;
    for (const std::string& key : keys) {
      const Rule* match =
          rules.first_match(key, static_cast<int>(config.redis_db), to_lower(words[0]));
      const Rule& rule = match != nullptr ? *match : no_rule;
      expire_ms = std::min(expire_ms, rule.expire_ms.value_or(config.expire_ms));
      coherent |= rule.consistency.value_or(config.consistency) == Consistency::kCoherent;
    }
    // A coherent fill sends PTTL for each key, and CLIENT CACHING too.
    const size_t commands = 1 + (coherent ? 2 * keys.size() : 0);
    // A reply is renewed at the first check after half of its lifetime.
    const Millis between_fills = period * (Millis(expire_ms / 2) / period + 1);
    total += kProtocols * static_cast<double>(commands) / to_seconds(between_fills);
  }
  return total;
}

std::optional<std::string> prewarm_warning(const Config& config) {
  const int64_t commands = std::llround(prewarm_commands_per_second(config));
  if (commands <= kMostQuietPrewarmCommands) return std::nullopt;
  return concat({"prewarm costs the backends about ", std::to_string(commands),
                 " commands a second, even with no client; give its keys a rule with a longer "
                 "expire_ms, or list fewer entries"});
}

}  // namespace heatsink::config
