#pragma once

// How commands say that a key is missing, and which commands bring one back.

#include "heatsink/command/call.h"

namespace heatsink::command {

// Whether its reply would show that its key is missing. Only MGET may name several.
bool can_miss(const Call& call);

// Whether the read gives this reply for a missing key: nil, zero, nothing, or a list of such. It
// may give the same for a key that exists, as HGET does. For an MGET, one missing key is enough.
bool looks_missing(const Spec& spec, std::string_view reply);
// Whether only a missing key would make this read's reply look so.
bool reads_whole_key(const Call& call);
// A quick test that all such replies pass, and no string or number but nil and zero.
inline bool may_look_missing(std::string_view reply) {
  return reply[1] <= '0' || (reply[0] != '$' && reply[0] != ':');
}

// Whether it replaces its key's whole value.
bool replaces_value(const Spec& spec);
// Whether applications fill a cache with it. If it succeeds, its keys exist.
bool stores_value(const Spec& spec);

}  // namespace heatsink::command
