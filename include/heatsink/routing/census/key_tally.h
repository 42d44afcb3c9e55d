#pragma once

#include <map>
#include <set>
#include <string>

namespace heatsink::routing {

// Adds up sampled keys, and tells a placement that hides keys from a few strays. Refusing to start
// is an outage, so it objects only to a clear share.
class KeyTally {
 public:
  struct Key {
    std::string name;
    int db;
    double stands_for;  // How many of its server's keys this sample stands for.
    std::string server;
    std::string looked_for_on;
  };

  explicit KeyTally(size_t shard_count) : shard_count_(shard_count) {}

  void add(const Key& key, bool is_lost);
  // The settings name this database, so clients surely use it through heatsink.
  void mark_as_ours(int db) { by_db_[db].is_ours = true; }
  // The share that is lost, with an example; or nothing.
  std::string objection() const;

 private:
  struct Count {
    size_t sampled = 0;
    size_t sampled_lost = 0;
    double keys = 0;
    double lost = 0;
  };
  struct Database {
    Count all;
    std::map<std::string, Count> by_shard;  // By the shard where they would be looked for.
    std::set<std::string> servers;          // The servers that they are on.
    Key example;
    bool is_ours = false;
  };

  bool has_lost_clearly(const Database& db) const;

  size_t shard_count_;
  std::map<int, Database> by_db_;
};

}  // namespace heatsink::routing
