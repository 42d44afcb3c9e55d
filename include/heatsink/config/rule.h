#pragma once

#include <optional>
#include <string>

#include "heatsink/base/glob.h"

namespace heatsink::config {

// The first rule that matches a key governs it.
struct Rule {
  std::optional<std::string> match;
  std::optional<int> db;
  std::string backend;  // A backend's name or address; empty leaves the key to the ring.

  bool covers(int key_db) const { return !db || *db == key_db; }
  bool matches(std::string_view key, int key_db) const {
    return covers(key_db) && (!match || glob_matches(*match, key));
  }
  bool operator==(const Rule&) const = default;
};

}  // namespace heatsink::config
