#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "heatsink/base/glob.h"

namespace heatsink::config {

enum class Consistency : uint8_t { kCoherent, kEventual };

// The first rule that matches a key governs it. What it leaves unset is as for any other key.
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

  bool covers(int key_db) const { return !db || *db == key_db; }
  bool matches(std::string_view key, int key_db) const {
    return covers(key_db) && (!match || glob_matches(*match, key));
  }
  bool operator==(const Rule&) const = default;
};

}  // namespace heatsink::config
