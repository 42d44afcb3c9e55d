#include "heatsink/config/quota.h"

#include <algorithm>

#include "heatsink/base/glob.h"

namespace heatsink::config {

bool Quota::selects_sender(std::string_view name, std::string_view its_user,
                           const std::optional<net::Endpoint>& from) const {
  return (!client || glob_matches(*client, name)) && (!user || *user == its_user) &&
         (!host || (from && host->contains(*from)));
}

bool Quota::selects(const command::Spec& spec) const {
  // Otherwise a client couldn't even log in, or answer its pool's health check.
  if (commands.empty()) return spec.is_remote() || spec.keys.kind != command::KeySpec::Kind::kNone;
  const std::string_view container = spec.name.substr(0, spec.name.find('|'));
  return std::ranges::any_of(
      commands, [&](const std::string& name) { return name == spec.name || name == container; });
}

bool Quota::selects(const command::Call& call, int in_db, const std::set<int>& selected) const {
  if (!selects(call.spec())) return false;
  const bool reaches_any_db = call.spec().name == "flushall" || call.spec().name == "swapdb";
  if (db && *db != in_db && !selected.contains(*db) && db != call.destination_db() &&
      !reaches_any_db)
    return false;
  for (size_t i = 0; match && i < call.key_count(); ++i) {
    if (glob_matches(*match, call.key(i))) return true;
  }
  return !match;
}

}  // namespace heatsink::config
