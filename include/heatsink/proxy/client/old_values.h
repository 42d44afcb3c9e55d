#pragma once

// The last replies to reads whose rule has both miss_wait_ms and stale_ms, for use while their keys
// are rebuilt. The cache can't give these: it holds only hot reads, and none beyond its key's end.

#include <string>

#include "heatsink/base/lru_map.h"
#include "heatsink/proxy/request/request.h"

namespace heatsink::proxy {

class OldValues {
 public:
  explicit OldValues(size_t most_bytes) : most_bytes_(most_bytes) {}

  // In both of these, `purges` is what HotCache::purges_of() says of the read's key.
  void remember(const Request::KeptCall& read, const resp::Reply& reply, Time good_until,
                uint32_t purges);
  // Returns nothing unless the same read has had a value, in the same database, protocol and login,
  // since its key was last purged.
  SharedBytes find(const Request::KeptCall& read, Time now, uint32_t purges);

 private:
  struct Value {
    const command::Spec* spec;
    resp::Lane lane;
    std::string arguments;
    SharedBytes reply;
    Time good_until;
    uint32_t purges;

    bool is_for(const Request::KeptCall& read) const;
    size_t bytes() const { return 256 + arguments.size() + SharedBytes::footprint(reply.size()); }
  };

  uint64_t id_of(const Request::KeptCall& read) const;

  size_t most_bytes_;
  size_t bytes_ = 0;
  uint64_t seed_ = random_seed();
  LruMap<Value> values_;
};

}  // namespace heatsink::proxy
