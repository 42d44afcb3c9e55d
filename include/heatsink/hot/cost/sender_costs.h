#pragma once

#include <vector>

#include "heatsink/base/hash.h"
#include "heatsink/hot/cost/cost_book.h"

namespace heatsink::hot {

// One script can cost one sender far more than another, through its arguments. A Forecast knows
// only keys and kinds, so this remembers, in fixed memory, what they cost each sender.
class SenderCosts {
 public:
  float micros_of(uint64_t sender, const Forecast& forecast) {
    for (const uint64_t id : ids_of(sender, forecast)) {
      const Entry& entry = entries_[id % entries_.size()];
      if (entry.id == id && entry.micros.is_known()) return entry.micros.mean();
    }
    return forecast.micros;
  }

  void on_timed(uint64_t sender, const Forecast& forecast, float micros) {
    for (const uint64_t id : ids_of(sender, forecast)) {
      Entry& entry = entries_[id % entries_.size()];
      if (entry.id != id) entry = {id};
      entry.micros.add(micros, kNoiseMicros);
    }
  }

 private:
  static constexpr float kNoiseMicros = 20;

  struct Entry {
    uint64_t id = 0;
    Estimate micros;
  };

  static PoolVector<uint64_t> ids_of(uint64_t sender, const Forecast& forecast) {
    PoolVector<uint64_t> ids{scramble(sender) ^ forecast.own_id};
    if (forecast.is_of_kind && forecast.kind_id != forecast.own_id)
      ids.push_back(scramble(sender) ^ forecast.kind_id);
    return ids;
  }

  std::vector<Entry> entries_{4096};
};

}  // namespace heatsink::hot
