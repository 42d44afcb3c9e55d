#pragma once

#include <cstdint>
#include <set>
#include <string_view>
#include <variant>

#include "heatsink/base/pool.h"

namespace heatsink::routing {

// Names a shard, or a replica, for as long as that exists. Ids are never reused, so state that is
// kept under an id can't pass to another shard.
enum class ShardId : uint32_t {};
using ShardIds = std::set<ShardId, std::less<>, PoolAllocator<ShardId>>;
// One of a cluster's hash slots. Its keys stay together when they move to another shard.
enum class Slot : uint32_t {};

// What keys must have in common for one command to name them all. Outside routing it is opaque.
using Place = std::variant<ShardId, Slot>;

// The key's hash tag, or all of it if it has none. `brackets` is two characters, or none.
std::string_view tag_of(std::string_view key, std::string_view brackets);

}  // namespace heatsink::routing
