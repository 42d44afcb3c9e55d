#pragma once

// How commands say that a key is missing, and which commands bring one back.

#include "heatsink/command/call.h"

namespace heatsink::command {

// Whether its reply would show that its key is missing. Only MGET may name several.
bool can_miss(const Call& call);

// Whether the read gives this reply for a missing key: nil, zero, nothing, or a list of such. It
// may give the same for a key that exists, as HGET does. For an MGET, one missing key is enough.
bool looks_missing(const Spec& spec, std::string_view reply);
// Whether this read's reply looks missing only when the key itself is missing.
bool reads_whole_key(const Call& call);
// Whether applications read a whole cached value with this command. One that asks for a part, as
// SISMEMBER does, gets "no" all the time from a key that exists.
bool reads_value(const Spec& spec);
// A quick test that every reply for a missing key passes. Of strings and numbers, only nil and zero
// pass it.
inline bool may_look_missing(std::string_view reply) {
  return reply[1] <= '0' || (reply[0] != '$' && reply[0] != ':');
}

// Whether the command replaces its key's whole value.
bool replaces_value(const Spec& spec);
// Whether applications fill a cache with this command. If it succeeds, its keys exist.
bool stores_value(const Spec& spec);

}  // namespace heatsink::command
