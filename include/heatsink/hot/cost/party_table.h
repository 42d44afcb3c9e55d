#pragma once

#include <array>
#include <functional>
#include <vector>

#include "heatsink/base/time.h"
#include "heatsink/hot/cost/job.h"
#include "heatsink/hot/cost/prefix_finder.h"
#include "heatsink/hot/sender.h"
#include "heatsink/report/party_row.h"

namespace heatsink::hot {

// Sums observed requests by their *parties*: their sender, and their first key's prefix. Sums fade
// with time, so each covers about the last second. Memory is fixed: a new party takes the place of
// one that has asked for little.
class PartyTable {
 public:
  static constexpr size_t kMostRows = 100;  // This many senders, and this many prefixes.

  // Where a sample was counted.
  struct Entry {
    std::array<uint64_t, 2> parties{};
    uint64_t activity = 0;
    uint32_t shard = 0;
    // A transaction counts as its commands, as it does under a quota.
    uint32_t commands = 1;
    uint32_t commands_of_activity = 1;
  };

  // `load` is what this sample stands for.
  Entry add(const Job& job, const Sender& sender, report::Load load, Time now);
  // Adds load to a sample that has been counted: what is learned of it later, or its part on
  // another shard.
  void adjust(const Entry& entry, const report::Load& of_job);
  double busy_percent_of_sender(const Entry& entry);

  // Call it once a slice.
  void tick(Time now);
  report::PartyRows rows(const std::function<std::string(uint32_t shard)>& name_of, Time now) const;
  // Parties that were forgotten to make room.
  uint64_t dropped() const { return dropped_; }

 private:
  static constexpr size_t kSets = 128;
  static constexpr size_t kWays = 8;

  struct Activity {
    uint64_t id = 0;
    const command::Spec* spec = nullptr;
    std::shared_ptr<const report::Party> sender;
    std::shared_ptr<const report::Party> prefix;
    report::Load sum;
  };
  struct Record {
    std::shared_ptr<const report::Party> party;
    bool is_on_several_hosts = false;
    report::Load sum;
    double variance = 0;  // The sampling variance of sum.requests.
    double seconds = 0;   // How much time the sums covered at the last tick.
    std::vector<std::pair<uint32_t, report::Load>> shards;
    std::array<Activity, 4> activities;
  };

  Record* find(uint64_t id);
  Record& find_or_add(uint64_t id, Time now);
  bool adds_to_memory(const command::Call& call);

  PrefixFinder prefixes_;
  std::vector<uint64_t> ids_ = std::vector<uint64_t>(kSets * kWays);  // 0 for a free record.
  std::vector<Record> records_{kSets * kWays};
  std::vector<uint16_t> lately_written_ = std::vector<uint16_t>(1 << 16);
  Time last_tick_;
  uint64_t dropped_ = 0;
};

}  // namespace heatsink::hot
