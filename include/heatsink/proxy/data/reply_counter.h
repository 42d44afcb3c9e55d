#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "heatsink/backend/completion.h"
#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/hot/cost/load_table.h"
#include "heatsink/hot/hot_cache.h"
#include "heatsink/proxy/data/meter.h"
#include "heatsink/report/histogram.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/reply.h"

namespace heatsink::proxy {

// Counts what only a request's reply can tell: whether it was a hit or an error, and how long it
// took. It follows the requests of hot commands and those that Meter observes, and decides nothing.
class ReplyCounter {
 public:
  ReplyCounter(hot::HotCache& cache, hot::LoadTable& loads, TurnClock& clock,
               report::ProxyCounters& counters)
      : cache_(cache), loads_(loads), clock_(clock), counters_(counters) {}

  // For a hot command's request. It `is_spared` if it waits for another's reply.
  backend::Completion follow_hot(uint64_t command_id, bool is_spared, backend::Completion done);
  backend::Completion follow_observed(const Observation& seen, backend::Completion done);
  // Adds one to the counter `hits`, unless the reply is an error.
  backend::Completion follow_hit(backend::Completion done);
  // For an MGET. Adds these to the counters `hits` and `mget_key_hits`, unless the reply is an
  // error. They may be changed until then.
  struct Hits {
    uint32_t requests = 0;
    uint32_t mget_keys = 0;
    // Those of its hot keys, if no other completion follows them.
    PoolVector<uint64_t> commands = {};
  };
  backend::Completion follow_hits(std::shared_ptr<const Hits> hits, backend::Completion done);

  // One reply is for so many `requests` of a hot command, of which `spared` didn't cause it.
  void count_hot(uint64_t command_id, const resp::Reply& reply, uint32_t requests, uint32_t spared);
  // For the reads that share a request: the same, and it adds to the counter `hits`.
  void count_round(uint64_t command_id, const resp::Reply& reply, uint32_t requests);
  // For an observed request that is a hit, or is throttled.
  void count_answered_at_once(const Observation& seen);
  // `seen` is null unless the request is observed, and `command` unless it is hot.
  void count_throttled(const command::Call& call, hot::HotCommand* command,
                       const Observation* seen);

  const report::Histogram& latency_of(size_t counter) const { return latencies_[counter]; }
  // The command and first key of the latest request that was throttled.
  std::string last_throttled() const;

 private:
  hot::HotCache& cache_;
  hot::LoadTable& loads_;
  TurnClock& clock_;
  report::ProxyCounters& counters_;
  std::vector<report::Histogram> latencies_{command::kCounters};
  const command::Spec* throttled_spec_ = nullptr;
  std::string throttled_key_;
};

}  // namespace heatsink::proxy
