#include "heatsink/fleet/party_tally.h"

#include <algorithm>
#include <unordered_map>

#include "heatsink/fleet/tally.h"
#include "heatsink/hot/cost/party_table.h"

namespace heatsink::fleet {
namespace {

constexpr Millis kPartyReportLifetime{1500};
constexpr size_t kMostShardsInASum = 64;

void add_to_sum(report::PartyRow& sum, const report::PartyRow& row) {
  sum.load += row.load;
  sum.is_on_several_hosts |= row.is_on_several_hosts || row.party->host != sum.party->host;
  ++sum.members;
  for (const auto& shard : row.shards) {
    const auto same =
        std::ranges::find(sum.shards, shard.backend, &report::PartyRow::OnShard::backend);
    if (same != sum.shards.end()) {
      same->load += shard.load;
    } else if (sum.shards.size() < kMostShardsInASum) {
      sum.shards.push_back(shard);
    }
  }
}

}  // namespace

bool PartyTally::add(PartyReport report, Time now) {
  if (members_.size() >= Tally::kMaxMembers && !members_.contains(report.member)) return false;
  members_[report.member] = {std::move(report.rows), now};
  return true;
}

void PartyTally::sum_up(Time now) {
  std::erase_if(members_,
                [now](const auto& entry) { return now - entry.second.at > kPartyReportLifetime; });
  sums_.clear();
  std::unordered_map<uint64_t, size_t> positions;
  for (const auto& [member, heard] : members_) {
    for (const report::PartyRow& row : heard.rows) {
      const auto [position, is_new] = positions.try_emplace(row.id, sums_.size());
      if (is_new) sums_.push_back({row.id, row.party});
      add_to_sum(sums_[position->second], row);
    }
  }
  report::keep_heaviest(sums_, hot::PartyTable::kMostRows);
}

}  // namespace heatsink::fleet
