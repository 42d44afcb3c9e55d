#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "heatsink/base/pool.h"
#include "heatsink/base/time.h"
#include "heatsink/command/spec.h"
#include "heatsink/config/config.h"
#include "heatsink/hot/cost/job.h"
#include "heatsink/hot/cost/sampler.h"
#include "heatsink/hot/policies.h"
#include "heatsink/hot/top_senders.h"
#include "heatsink/report/hot_row.h"
#include "heatsink/report/load.h"
#include "heatsink/report/load_row.h"

namespace heatsink::hot {

// Sums observed requests by key and by kind, and says which are hot. Sums fade with time, so each
// covers about the last second. A key costs one small counter until it has come near a threshold,
// and only then gets a record.
//
// A kind is given only the requests that name no hot key. Every workload has many cheap GETs, so a
// kind of cheap commands on keys is never hot, unless it runs a script.
class LoadTable {
 public:
  static constexpr size_t kCapacity = 1024;
  static constexpr size_t kMostRows = 256;
  // The records that a sample was added to: those of its keys, or its kind, that are busy enough.
  using RecordIds = PoolVector<uint64_t>;
  using NameShard = std::function<std::string(const Job& job, std::optional<std::string_view> key)>;

  // The table has `sampler` follow the busiest keys. Call the table's tick() after the sampler's.
  LoadTable(const Policies& policies, Sampler& sampler, NameShard name_shard)
      : policies_(policies), sampler_(sampler), name_shard_(std::move(name_shard)) {}

  // Forgets all records if the thresholds have changed.
  void configure(const config::Config& config);

  // `load` is what this sample stands for. A sample that stands for only itself is exact.
  RecordIds add(const Job& job, uint64_t kind, const report::Load& load, bool is_costly,
                const Sender& sender, Time now);
  void add_fates(const RecordIds& ids, const report::Fates& fates);
  std::optional<report::Reason> why_is_hot(std::string_view key, int db) const;
  // Call it once a slice.
  void tick(Time now);

  // The hot keys and kinds, those furthest above their thresholds first. A fleet asks for the warm
  // ones too.
  std::vector<report::LoadRow> rows(bool with_warm = false) const;
  // How many hot keys and kinds rows() leaves out, because they are beyond kMostRows.
  size_t rows_left_out() const;
  // What the other members of a fleet see counts towards the thresholds here.
  void set_load_elsewhere(const std::function<report::Load(uint64_t id)>& load_of);
  uint64_t dropped() const { return dropped_; }

 private:
  struct Counter {
    uint64_t id = 0;
    Time since;
    float heat = 0;  // Reaches 1 with a second's worth of load at a threshold.
    uint32_t samples = 0;
  };
  struct Part {
    const command::Spec* spec = nullptr;
    const command::Spec* naming = nullptr;  // In a transaction, the command that names the key.
    size_t rule = 0;
    report::Load sum;
  };
  struct Record {
    std::shared_ptr<const report::Label> label;
    Thresholds thresholds;
    uint64_t fleet_id = 0;  // The same in every instance.
    Time last_added;
    report::Load sum;
    report::Fates fates;
    double variance = 0;  // The sampling variance of sum.requests.
    double seconds = 0;   // How much time the sums cover.
    std::array<Part, 8> parts;
    TopSenders senders;
    report::Load elsewhere;
    double heat = 0;  // The load as a multiple of the nearest threshold.
    report::Reason reason = report::Reason::kRate;
    std::optional<Time> hot_since;
    Time located;                 // When its label's shard was last checked.
    uint64_t first_key_hash = 0;  // Of the last request for a key.
  };

  template <typename MakeRecord>
  Record* find_or_count(uint64_t id, const report::Load& load, Time now, MakeRecord make_record);
  static Part& add_to(Record& record, const command::Spec& spec, const report::Load& load,
                      const Sender& sender, Time now);
  Record* record_of_key(const Job& job, std::string_view key, const report::Load& load, Time now);
  void locate(Record& record, const Job& job, std::optional<std::string_view> key, Time now) const;
  void forget_kinds_behind(const Record& key);
  void follow_busiest_keys();
  static void judge(Record& record, Time now);

  const Policies& policies_;
  Sampler& sampler_;
  Policies policies_in_force_;
  NameShard name_shard_;
  float heat_for_record_ = 0;
  std::vector<Counter> counters_{4096};
  std::unordered_map<uint64_t, Record, std::hash<uint64_t>, std::equal_to<>,
                     PoolAllocator<std::pair<const uint64_t, Record>>>
      records_;
  Time last_tick_;
  uint64_t dropped_ = 0;
};

}  // namespace heatsink::hot
