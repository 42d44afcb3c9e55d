// The twelve hashes that twemproxy can place keys by, with the values that it computes on x86.
#pragma once

#include <cstdint>
#include <string_view>

#include "heatsink/config/config.h"

namespace heatsink::routing {

// The empty key's hash is always 0. None of them allocates.
uint32_t key_hash(config::Hash hash, std::string_view key);

// The default hash, for a caller that can't afford key_hash()'s switch.
uint32_t fnv1a_64(std::string_view key);

}  // namespace heatsink::routing
