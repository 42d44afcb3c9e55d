#include "heatsink/routing/census/key_tally.h"

#include <algorithm>
#include <cmath>

#include "heatsink/base/text.h"

namespace heatsink::routing {
namespace {

constexpr size_t kFewestTellingKeys = 10;
constexpr double kClearShare = 0.1;
constexpr double kClearShareOfAShard = 0.5;
constexpr double kMostStrays = 100;
constexpr double kShareOfStrays = 0.01;

}  // namespace

void KeyTally::add(const Key& key, bool is_lost) {
  Database& db = by_db_[key.db];
  for (Count* count : {&db.all, &db.by_shard[key.looked_for_on]}) {
    ++count->sampled;
    count->keys += key.stands_for;
    count->sampled_lost += is_lost ? 1 : 0;
    count->lost += is_lost ? key.stands_for : 0;
  }
  db.servers.insert(key.server);
  if (is_lost) db.example = key;
}

// In a large pool, one shard that is new or wrong hides only a small share, but all of its own.
bool KeyTally::has_lost_clearly(const Database& db) const {
  const auto lacks_its_keys = [&](const auto& shard) {
    const Count& own = shard.second;
    return own.sampled_lost >= kFewestTellingKeys && own.lost >= kClearShareOfAShard * own.keys &&
           own.lost >= kClearShareOfAShard * db.all.keys / static_cast<double>(shard_count_);
  };
  return db.all.sampled_lost >= kFewestTellingKeys &&
         (db.all.lost >= kClearShare * db.all.keys ||
          std::ranges::any_of(db.by_shard, lacks_its_keys));
}

std::string KeyTally::objection() const {
  // Another application may keep a database on one of the servers, without heatsink. A wrong
  // placement would show in every database, so one that is in order excuses such others.
  const bool has_sound_database = std::ranges::any_of(by_db_, [this](const auto& entry) {
    return entry.second.all.sampled >= 4 * kFewestTellingKeys && !has_lost_clearly(entry.second);
  });
  double all_keys = 0;
  for (const auto& [number, db] : by_db_) all_keys += db.all.keys;
  for (const auto& [number, db] : by_db_) {
    // A database may hold nothing but a few strays: beside far larger ones, or on one server alone.
    if (db.all.lost < kMostStrays &&
        (db.all.lost < kShareOfStrays * all_keys || (!db.is_ours && db.servers.size() == 1)))
      continue;
    if (!has_lost_clearly(db) || (has_sound_database && !db.is_ours)) continue;
    return concat({"about ", std::to_string(std::lround(100 * db.all.lost / db.all.keys)),
                   "% of the keys in database ", std::to_string(number),
                   " could no longer be found. For example, \"", printable(db.example.name, 64),
                   "\" is on ", db.example.server, ", and would be looked for on ",
                   db.example.looked_for_on,
                   ". Check backends, hash, distribution, hash_tag and rules, ",
                   "or set allow_rehash if this is meant"});
  }
  return {};
}

}  // namespace heatsink::routing
