// The conf file and the flags, as one validated value. It never changes: a reload makes another.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "heatsink/config/rule.h"
#include "heatsink/net/address.h"

namespace heatsink::config {

enum class Mode : uint8_t { kKetama };
enum class CrossShardMulti : uint8_t { kRefuse, kSplit };

using Words = std::vector<std::string>;

struct Backend {
  net::Address address;
  std::string name;  // Empty if none was given.
  int64_t weight = 1;

  // What its place on the ring is computed from, as in twemproxy.
  std::string ring_name() const {
    if (!name.empty()) return name;
    if (address.is_unix()) return address.host + ':';
    return address.port == 11211 ? address.host : address.text;
  }
};

// conf/heatsink.conf says what each key means.
struct Config {
  net::Address listen{"127.0.0.1:7379", "127.0.0.1", 7379};
  net::Address http_listen{"127.0.0.1:7380", "127.0.0.1", 7380};
  std::string password;
  bool protected_mode = true;
  bool allow_admin = false;
  int64_t proto_max_bulk_len = int64_t{512} << 20;

  Mode mode = Mode::kKetama;
  std::vector<Backend> backends{{{"127.0.0.1:6379", "127.0.0.1", 6379}, "", 1}};
  std::string hash_tag = "{}";
  bool allow_rehash = false;
  int64_t timeout_ms = 5000;
  std::string backend_user;
  std::string backend_password;
  CrossShardMulti cross_shard_multi = CrossShardMulti::kRefuse;
  std::vector<Rule> rules;

  int64_t min_qps = 1000;
  int64_t expire_ms = 100;
  int64_t cache_count = 1024;
  int64_t cache_bytes = int64_t{256} << 20;
  Consistency consistency = Consistency::kCoherent;
  bool tracking = true;
  bool split_mget = true;
  std::vector<Words> prewarm;
  std::vector<std::string> cache_commands;  // In lower case.
  int64_t stats_window_ms = 5000;
  double stats_sample_rate = 0.1;

  // The position of the backend with this name or, failing that, this address.
  std::optional<size_t> find_backend(std::string_view called) const {
    std::optional<size_t> by_address;
    for (size_t i = 0; i < backends.size(); ++i) {
      if (backends[i].name == called) return i;
      if (backends[i].address.text == called) by_address = i;
    }
    return by_address;
  }
};

}  // namespace heatsink::config
