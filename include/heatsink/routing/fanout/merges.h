// Ways to merge every shard's reply into the one reply that is true of them all. Each returns
// nothing if the replies don't have the shape that it expects.
#pragma once

#include <cstdint>

#include "heatsink/base/shared_bytes.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/fanout/gather.h"

namespace heatsink::routing {

SharedBytes first_reply(Replies replies);
SharedBytes sum_of_integers(Replies replies);
SharedBytes joined_lists(Replies replies);
// Each channel once, and none of those that heatsink itself subscribes to.
SharedBytes clients_channels(Replies replies);

// The highest of an integer, or of each integer in a flat list.
SharedBytes highest_integers(Replies replies);
SharedBytes lowest_integers(Replies replies);

// For SCRIPT EXISTS.
SharedBytes exists_on_all(Replies replies);
// For FUNCTION LIST: the libraries that every shard has.
SharedBytes common_libraries(Replies replies);
// For ROLE: a master only if every shard is one. It names no other server, since none has all keys.
SharedBytes role_of_the_whole(Replies replies);
// For an administrator's reports: counts are added, and lists and texts are put one after another.
SharedBytes joined_reports(Replies replies, resp::Protocol protocol);
// For LATENCY LATEST: each event once, with its latest spike and its worst.
SharedBytes latest_events(Replies replies);
// For SLOWLOG GET: the newest entries of any shard. A negative `count` means all.
SharedBytes newest_entries(Replies replies, int64_t count);

}  // namespace heatsink::routing
