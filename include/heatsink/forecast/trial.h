#pragma once

// The real detector and cache under one set of settings, in front of a Redis that answers each
// pipeline as soon as that has ended.

#include <deque>
#include <vector>

#include "heatsink/forecast/connection.h"
#include "heatsink/hot/cost/load_table.h"
#include "heatsink/hot/hot_cache.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::forecast {

class Trial {
 public:
  enum class Fate : uint8_t { kSent, kSpared, kThrottled };
  struct Verdict {
    Fate fate;
    bool is_hot = false;
  };

  Trial(config::Config config, const command::Catalog& catalog, const routing::Topology& topology,
        Time now);

  // The call must name a key, and `key_hash` is the hash of its first.
  Verdict run(const command::Call& call, uint64_t key_hash, const Connection& from, Time now);
  // Notes a write that bypasses the cache's look-up: a command that a script ran, or FLUSHALL.
  void note_write(const command::Call& call, Time now);
  // Delivers the replies to all requests so far.
  void end_pipeline(Time now);
  // Call it once a slice, and after each gap in the capture.
  void tick(Time now);

  uint64_t hash_key(std::string_view key) const { return cache_.hash_key(key); }
  const hot::LoadTable& loads() const { return loads_; }
  // How many MGETs were counted as merged, and then had to be sent alone because more requests
  // followed in their pipeline.
  uint64_t sent_after_all() const { return sent_after_all_; }
  // Commands that heatsink would add, to keep cached replies right or to prewarm them.
  uint64_t own_commands() const { return own_commands_; }

 private:
  // The rounds of one shared read. Rounds are numbered across all series.
  struct Series {
    Time round_began;
    uint64_t round = 0;
    uint64_t round_before = 0;
  };
  struct Fill {
    hot::Flight flight;
    bool is_missing;
  };
  // The requests in flight. A capture shows a pipeline's commands together, so all belong to one
  // client.
  struct Pipeline {
    hot::Ticket first = hot::kNoTicket;
    hot::Ticket last_script = 0;
    uint64_t series = 0;  // Set if all its requests are reads of this series.
    bool has_merged_mget = false;
  };
  static constexpr size_t kSlots = 4096;

  void observe(const hot::Access& access, Time now);
  Fate carry_out(const hot::Access& access, const hot::Decision& decision, Time now);
  Verdict run_key_by_key(const hot::Access& access, Time now);
  Fate share(uint64_t series, const hot::Access& access, Time now);
  void fill(const hot::Access& access, const hot::Decision& decision, Time now);

  config::Config config_;
  const command::Catalog& catalog_;
  const routing::Topology& topology_;
  hot::HotCache cache_;
  hot::Sampler sampler_{1};
  hot::LoadTable loads_;
  hot::Sender anyone_{report::Party()};
  hot::Ticket ticket_ = 0;
  Pipeline pipeline_;
  std::deque<Fill> fills_;
  uint64_t rounds_ = 0;
  // These four are hash tables without chaining: a collision overwrites the entry.
  std::vector<Series> series_{kSlots};
  std::vector<uint64_t> last_round_of_client_ = std::vector<uint64_t>(kSlots);
  std::vector<uint64_t> deleted_keys_ = std::vector<uint64_t>(kSlots);
  std::vector<uint64_t> hashes_with_field_ttls_ = std::vector<uint64_t>(kSlots);
  uint64_t sent_after_all_ = 0;
  uint64_t own_commands_ = 0;
};

}  // namespace heatsink::forecast
