#include "heatsink/proxy/context.h"

#include <random>

namespace heatsink::proxy {
namespace {

uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

Context::Context(net::Loop& event_loop, config::Config initial)
    : loop(event_loop),
      config(std::make_shared<const config::Config>(std::move(initial))),
      cache(
          *config, random_seed(),
          [this](std::string_view key) { return shards[shards.shard_of(key)].target().name; },
          loop.now()),
      shards(loop, *config, [this] { cache.invalidate_all(); }) {}

}  // namespace heatsink::proxy
