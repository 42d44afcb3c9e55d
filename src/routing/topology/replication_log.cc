#include "heatsink/routing/topology/replication_log.h"

#include <algorithm>

#include "heatsink/base/text.h"

namespace heatsink::routing {

ReplicationState ReplicationState::parse(std::string_view info) {
  ReplicationState state;
  while (!info.empty()) {
    std::string_view line = take_until(info, "\n");
    const std::string_view name = take_until(line, ":");
    const std::string_view value = take_until(line, "\r");
    if (name == "master_replid") state.history = value;
    if (name == "master_replid2") state.earlier_history = value;
    if (name == "master_link_status") state.is_linked_replica = value == "up";
    if (name == "master_repl_offset") state.offset = parse_integer(value).value_or(0);
  }
  return state;
}

void ReplicationLog::note(const ReplicationState& primary, Time asked, Duration max_lag) {
  if (std::exchange(history_, primary.history) != primary.history) points_.clear();
  if (!points_.empty() && points_.back().offset == primary.offset) points_.pop_back();
  points_.push_back({asked, primary.offset});
  while (asked - points_.front().asked > max_lag) points_.pop_front();
}

Time ReplicationLog::complete_until(int64_t offset) const {
  const auto first_lacking = std::ranges::upper_bound(points_, offset, {}, &Point::offset);
  return first_lacking == points_.begin() ? Time() : std::prev(first_lacking)->asked;
}

}  // namespace heatsink::routing
