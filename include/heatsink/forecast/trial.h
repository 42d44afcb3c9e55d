#pragma once

// The real detector and cache under one set of settings, in front of a Redis that answers at once.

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

  // The call names a key, whose hash that is.
  Verdict run(const command::Call& call, uint64_t key_hash, const Connection& from, Time now);
  // For what reaches Redis without a look at the cache: a script's own commands, or FLUSHALL.
  void note_write(const command::Call& call, Time now);
  // Call it once a slice, or else after a silence.
  void tick(Time now);

  uint64_t hash_key(std::string_view key) const { return cache_.hash_key(key); }
  const hot::LoadTable& loads() const { return loads_; }
  // Commands that heatsink would add, to keep cached replies right or to prewarm them.
  uint64_t own_commands() const { return own_commands_; }

 private:
  void observe(const hot::Access& access, Time now);
  Fate carry_out(const hot::Access& access, const hot::Decision& decision, const Connection& from,
                 Time now);
  Verdict run_key_by_key(const hot::Access& access, const Connection& from, Time now);
  Fate share(uint64_t series, const hot::Access& access, const Connection& from, Time now);
  void fill(const hot::Access& access, const hot::Decision& decision, Time now);

  config::Config config_;
  const command::Catalog& catalog_;
  const routing::Topology& topology_;
  hot::HotCache cache_;
  hot::Sampler sampler_{1};
  hot::LoadTable loads_;
  hot::Sender anyone_{report::Party()};
  hot::Ticket ticket_ = 0;
  std::vector<Time> rounds_{1024};  // When each shared read was last sent, by its hash.
  uint64_t own_commands_ = 0;
};

}  // namespace heatsink::forecast
