#include "heatsink/proxy/request/script_writes.h"

#include <algorithm>

namespace heatsink::proxy {
namespace {

bool reads_from(routing::ShardId shard, const hot::Access& access, const Backends& backends) {
  const auto is_it = [shard](const routing::Shard& own) { return own.id() == shard; };
  return backends.any_shard_of(access.call, access.lane.db(), is_it);
}

}  // namespace

void ScriptWrites::note(routing::ShardId shard, hot::Ticket ticket) {
  std::erase_if(scripts_, [shard](const Script& script) { return script.shard == shard; });
  scripts_.push_back({shard, ticket});
}

void ScriptWrites::restrict(hot::Access& access, const Backends& backends) {
  for (Script& script : scripts_) {
    if (!reads_from(script.shard, access, backends)) continue;
    if (!script.answered && script.ticket < access.oldest_unanswered) {
      // The script may have run on another connection, later than requests with higher tickets.
      script = {script.shard, access.ticket, true};
    }
    access.not_before = std::max(access.not_before, script.ticket);
    access.may_catch_up |= script.answered && backends.reports_changes(script.shard);
  }
}

std::optional<routing::ShardId> ScriptWrites::take_answered(const hot::Access& access,
                                                            const Backends& backends) {
  const auto found = std::ranges::find_if(scripts_, [&](const Script& script) {
    return script.answered && reads_from(script.shard, access, backends) &&
           backends.reports_changes(script.shard);
  });
  if (found == scripts_.end()) return std::nullopt;
  const routing::ShardId shard = found->shard;
  scripts_.erase(found);
  return shard;
}

}  // namespace heatsink::proxy
