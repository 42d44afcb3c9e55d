// What heatsink knows about each command. Every command is described once, in table.cc, and a test
// holds that table against a real server's COMMAND.
#pragma once

#include <cstdint>
#include <string_view>

namespace heatsink::command {

// What a command does to the keys that it names.
enum class Effect : uint8_t {
  kNone,
  kPureRead,      // The reply depends on those keys alone, so it can be cached.
  kRead,          // It depends on time, chance or other keys too.
  kAlteringRead,  // Flagged read-only, yet may change the stored bytes.
  kWrite,
};

// How a command reaches its reply.
enum class Route : uint8_t {
  kByKeys,       // Whole, to the one shard that has all its keys.
  kSplitValues,  // Split by shard; the values are put back in the order of the keys.
  kSplitSum,     // Split by shard; the counts are added.
  kSplitAllOk,   // Split by shard; OK if every part is.
  kContainer,    // Its subcommand decides.
  kAuth,
  kDiscard,
  kEcho,
  kExec,
  kMulti,
  kPing,
  kQuit,
  kSelect,
  kHttp,  // A line of an HTTP request, which a web page may have aimed at this port.
  kUnsupported,
  kAdmin,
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
  };
  Kind kind = Kind::kNone;
  int16_t first = 0;
  int16_t last = 0;
  int16_t step = 0;
};

struct Spec {
  std::string_view name;  // In lower case; a subcommand's is like "object|freq".
  int arity;              // As in COMMAND: counts the name, and negative means "at least".
  Route route;
  Effect effect = Effect::kNone;
  KeySpec keys = {};
  bool may_block = false;
  uint32_t number = 0;  // Given by the catalog; no two are alike.

  bool accepts(size_t arg_count) const {
    return arity > 0 ? arg_count == static_cast<size_t>(arity)
                     : arg_count >= static_cast<size_t>(-arity);
  }
  bool changes_keys() const { return effect >= Effect::kAlteringRead; }
  bool splits() const { return route >= Route::kSplitValues && route <= Route::kSplitAllOk; }
};

}  // namespace heatsink::command
