// What heatsink knows about each command. Every command is described once, in table.cc, and a test
// holds that table against a real server's COMMAND. Others are learned from the backend.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/resp/track.h"

namespace heatsink::command {

// What a command does to the keys that it names or, if its spec names none, to any key.
enum class Effect : uint8_t {
  kNone,
  kPureRead,      // The reply depends on those keys alone, so it can be cached.
  kRead,          // It depends on time, chance or other keys too.
  kAlteringRead,  // Flagged read-only, yet may change the stored bytes.
  kWrite,
};

// How a command reaches its reply.
enum class Route : uint8_t {
  // Sent to backends.
  kByKeys,       // Whole, to the one shard that has all its keys.
  kSplitValues,  // Split by shard; the values are put back in the order of the keys.
  kSplitSum,     // Split by shard; the counts are added.
  kSplitAllOk,   // Split by shard; OK if every part is.
  kAnyShard,
  kOnlyShard,  // It has a meaning only where there is one backend.
  kAllShards,  // The first error, or else the first reply.
  kAllShardsSum,
  kAllShardsList,
  kAllShardsUnion,
  kAllShardsHighest,
  kAllShardsLowest,
  kAllShardsReport,
  kConfigGet,
  kEval,
  kEvalSha,
  kFunctionList,

  kInfo,
  kPublish,
  kRandomKey,
  kRole,
  kScan,
  kScriptExists,
  kScriptFlush,
  kScriptLoad,

  kOwn,        // heatsink carries it out itself. proxy/commands/own_commands.cc says how.
  kContainer,  // Its subcommand decides.
  kUnsupported,
};

enum Flag : uint16_t {
  kMayBlock = 1,
  kAdmin = 2,  // Only with allow_admin.
  kNotInMulti = 4,
  kHiddenKeys = 8,       // It may change more keys than its spec finds.
  kReachesFurther = 16,  // Its arguments may name another database, or patterns of keys.
  kRunsCode = 32,        // Users' code or words shape its reply, which therefore needs a fence.
  kQuick = 64,           // Its time doesn't grow with the data that Redis holds.
  kGivesData = 128,      // It writes, and its reply holds stored values, which may be large.
  kMayUseThread = 256,   // A module may block its connection while another thread works on it.
  kImpatient =
      512,  // For heatsink's own requests: a cluster's TRYAGAIN is passed on, not waited out.
};

// One of the key specifications that COMMAND gives.
struct KeySearch {
  std::string keyword;  // In lower case. If there is one, it is searched for from `start`.
  int64_t start = 0;
  bool counted = false;
  int64_t count_at = 0;  // If counted; both are relative to where the search began.
  int64_t first_key = 0;
  int64_t last_key = 0;  // If not; negative counts from the end, of 1 / `limit` of what is left.
  int64_t limit = 0;
  int64_t step = 1;
};

// Where among its arguments a command names keys.
struct KeySpec {
  enum class Kind : uint8_t {
    kNone,
    kRange,                // `first` to `last` (from the end, if negative), every `step`.
    kCounted,              // `first` holds their number, and they follow it.
    kDestinationAndCount,  // The same, after a key at 1.
    kStreams,              // The first half of what follows STREAMS.
    kSort,                 // At 1, and after STORE.
    kGeoRadius,            // At 1, and after STORE or STOREDIST; options start at `first`.
    kDebug,                // At 2, for the subcommands that are about a key.
    kSearches,
  };
  Kind kind = Kind::kNone;
  int16_t first = 0;
  int16_t last = 0;
  int16_t step = 0;
  const std::vector<KeySearch>* searches = nullptr;
};

// How many commands can be counted by name. Counter 0 is shared by all that have none of their own.
constexpr size_t kCounters = 1024;

struct Spec {
  std::string_view name;  // In lower case; a subcommand's is like "object|freq".
  int arity;              // As in COMMAND: counts the name, and negative means "at least".
  Route route;
  Effect effect = Effect::kNone;
  KeySpec keys = {};
  uint16_t flags = 0;
  uint32_t number = 0;   // Given by the catalog; no two are alike.
  uint16_t counter = 0;  // Its place in the counters by command. Given by the catalog; 0 if none.
  resp::Track track = resp::Track::kMixed;  // The one that it needs. Given by the catalog.

  bool has(Flag flag) const { return (flags & flag) != 0; }
  bool accepts(size_t arg_count) const {
    return arity > 0 ? arg_count == static_cast<size_t>(arity)
                     : arg_count >= static_cast<size_t>(-arity);
  }
  bool changes_keys() const { return effect >= Effect::kAlteringRead; }
  bool only_reads() const { return effect == Effect::kPureRead || effect == Effect::kRead; }
  bool may_change_any_key() const {
    return changes_keys() && (keys.kind == KeySpec::Kind::kNone || has(kHiddenKeys));
  }
  bool writes_only_its_keys() const { return !may_change_any_key() && !has(kRunsCode); }
  bool splits() const { return route >= Route::kSplitValues && route <= Route::kSplitAllOk; }
  bool goes_to_all_shards() const {
    return route >= Route::kAllShards && route <= Route::kAllShardsReport;
  }
  bool goes_as_it_is() const { return route == Route::kByKeys && !has(kRunsCode); }
  bool is_remote() const { return route < Route::kOwn; }
  // A module's command that may use a thread needs a private connection. One that is listed in
  // cache_commands stays on the shared connections, because only those fill the cache.
  bool needs_own_connection() const { return has(kMayUseThread) && effect != Effect::kPureRead; }
  bool is_plain_data() const {
    return is_remote() && !has(kAdmin) && !has(kMayBlock) && !needs_own_connection();
  }
};

}  // namespace heatsink::command
