#include "heatsink/proxy/data/replica_choice.h"

#include <span>

#include "heatsink/command/spec.h"
#include "heatsink/routing/topology/replica.h"

namespace heatsink::proxy {
namespace {

// A cursor means something only to the server that gave it, and the others are about the primary's
// own memory.
bool depends_on_the_server(std::string_view command) {
  return command.ends_with("scan") || command == "touch" || command.starts_with("object|") ||
         command.starts_with("memory|");
}

}  // namespace

void ReplicaChoice::configure(const config::Config& config) {
  is_in_use_ = config.reads_from_replicas();
  default_ = config.read_from;
  rules_ = is_in_use_ ? config::RuleSet(config.rules) : config::RuleSet();
}

bool ReplicaChoice::is_for_replicas(const command::Call& call, int db) const {
  const command::Spec& spec = call.spec();
  if (!spec.only_reads() || call.key_count() == 0 || call.blocks() ||
      spec.has(command::kRunsCode) || spec.has(command::kAdmin) ||
      (spec.route != command::Route::kByKeys && !spec.splits()) || depends_on_the_server(spec.name))
    return false;
  for (size_t i = 0; i < call.key_count(); ++i) {
    const config::Rule* rule = rules_.first_match(call.key(i), db, spec.name);
    if ((rule != nullptr ? rule->read_from.value_or(default_) : default_) !=
        config::ReadFrom::kReplica)
      return false;
  }
  return true;
}

bool ReplicaChoice::stands_in_for_primary(const hot::Access& access) const {
  const auto is_lost = [](const routing::Shard& shard) {
    return std::ranges::any_of(shard.replicas(), &routing::Replica::stands_in_for_primary);
  };
  const int db = access.lane.db();
  return is_in_use_ && access.via == hot::Via::kShared &&
         backends_.any_shard_of(access.call, db, is_lost) && is_for_replicas(access.call, db);
}

[[gnu::noinline]] std::optional<routing::ShardId> ReplicaChoice::choose(
    const hot::Access& access, hot::Ticket last_write, std::optional<routing::ShardId> preferred) {
  using enum hot::Via;
  if ((access.via != kShared && access.via != kColdPart && access.via != kReplica) ||
      last_write >= access.oldest_unanswered || !is_for_replicas(access.call, access.lane.db()))
    return std::nullopt;
  const std::span<routing::Replica* const> replicas =
      backends_.topology.shard_of(access.call.key(0), access.lane.db()).replicas();
  std::optional<routing::ShardId> best;
  size_t least = SIZE_MAX;
  ++turn_;
  for (size_t i = 0; i < replicas.size(); ++i) {
    const routing::Replica& replica = *replicas[(turn_ + i) % replicas.size()];
    if (!replica.is_usable()) continue;
    if (replica.id() == preferred) return replica.id();
    const size_t load = replica.in_flight() + scheduler_.waiting(replica.id());
    if (load < least) best = replica.id();
    least = std::min(least, load);
  }
  return best;
}

}  // namespace heatsink::proxy
