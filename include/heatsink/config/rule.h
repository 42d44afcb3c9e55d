#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "heatsink/base/glob.h"
#include "heatsink/base/hash.h"

namespace heatsink::config {

enum class Consistency : uint8_t { kCoherent, kEventual, kLinearizable };
enum class ReadFrom : uint8_t { kPrimary, kReplica };

// A command on a key is governed by the first rule that matches both. Settings that the rule leaves
// unset keep their global values.
struct Rule {
  std::optional<std::string> match;
  std::optional<int> db;

  std::string backend;  // A backend's name or address; empty leaves the key to the ring.
  std::optional<bool> cache;
  std::optional<int64_t> min_qps;
  std::optional<int64_t> expire_ms;
  std::optional<Consistency> consistency;
  std::optional<int64_t> limit_qps;
  std::optional<int64_t> stale_ms;
  std::optional<double> min_busy_percent;
  std::optional<int64_t> min_bytes_per_second;
  std::vector<std::string> commands;  // As specs name them. Empty stands for all.
  std::optional<ReadFrom> read_from;
  std::optional<uint64_t> key_id;  // Narrows `match` to one key, which JSON may be unable to spell.
  std::optional<int64_t> miss_wait_ms;

  bool covers(int key_db) const { return !db || *db == key_db; }
  // With no command, this asks about the key as a whole. A rule that lists `commands` then doesn't
  // match.
  bool matches(std::string_view key, int key_db, std::string_view command = {}) const {
    return covers(key_db) && (commands.empty() || std::ranges::count(commands, command) > 0) &&
           (!match || glob_matches(*match, key)) && (!key_id || *key_id == id_of_key(key, key_db));
  }
  bool operator==(const Rule&) const = default;
};

}  // namespace heatsink::config
