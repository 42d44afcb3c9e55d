#include "heatsink/proxy/usage_relay.h"

#include <cmath>

#include "heatsink/resp/encode.h"

namespace heatsink::proxy {
namespace {

constexpr size_t kMostTouchBytes = size_t{128} << 10;  // For one command, in one second.
constexpr size_t kMostKeysInATouch = 1024;
constexpr size_t kBytesAroundAKey = 8;
constexpr double kLeastFullRate = 1000;

// Redis only compares frequencies, so their order is all that must hold. Up to the rate that an
// uncached key can have, each request is passed on. Beyond it the count grows by the square root.
size_t touches_for(const hot::HotCommand& command, uint64_t requests) {
  const double full_rate = std::max<double>(command.policy.min_qps, kLeastFullRate);
  const auto rate = static_cast<double>(requests);
  return static_cast<size_t>(std::min(rate, std::sqrt(rate * full_rate)));
}

}  // namespace

void relay_usage(const routing::Topology& topology, const hot::HotCommand& command,
                 uint64_t requests) {
  using enum backend::Vitals::Eviction;
  // Redis doesn't count these commands as a use of the key either.
  if (requests == 0 || command.spec->name == "exists" || command.spec->name == "type") return;
  for (const std::string& key : command.keys) {
    backend::Server& server = topology.shard_of(key, command.db).primary();
    if (server.evicts_by() == kIgnoresUse || server.is_down()) continue;
    const size_t most = kMostTouchBytes / command.keys.size() / (key.size() + kBytesAroundAKey) + 1;
    size_t left =
        server.evicts_by() == kByRecency ? 1 : std::min(touches_for(command, requests), most);
    while (left > 0) {
      const size_t count = std::min(left, kMostKeysInATouch);
      left -= count;
      net::OutputQueue& out =
          server.connection(resp::Lane(command.db)).send(backend::ignore_reply());
      resp::append_header(out, '*', static_cast<int64_t>(count) + 1);
      resp::append_bulk(out, "TOUCH");
      for (size_t i = 0; i < count; ++i) resp::append_bulk(out, key);
    }
  }
}

}  // namespace heatsink::proxy
