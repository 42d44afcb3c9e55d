// The conf file and the flags, as one validated value. It never changes: a reload makes another.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/config/quota.h"
#include "heatsink/config/rule.h"
#include "heatsink/net/address.h"
#include "heatsink/net/network.h"
#include "heatsink/net/tls.h"

namespace heatsink::config {

enum class Mode : uint8_t { kKetama, kCluster, kSentinel };
enum class CrossShardMulti : uint8_t { kRefuse, kSplit };
enum class Auth : uint8_t { kPassword, kBackend };
enum class PresentAs : uint8_t { kStandalone, kCluster, kSentinel };
enum class Distribution : uint8_t { kKetama, kModula };
enum class Hash : uint8_t {
  kFnv1a64,
  kFnv164,
  kFnv1a32,
  kFnv132,
  kMd5,
  kCrc16,
  kCrc32,
  kCrc32a,
  kHsieh,
  kMurmur,
  kJenkins,
  kOneAtATime
};

// As twemproxy spells them, in the order of their enums.
constexpr std::array<std::string_view, 2> kDistributionNames{"ketama", "modula"};
constexpr std::array<std::string_view, 12> kHashNames{
    "fnv1a_64", "fnv1_64", "fnv1a_32", "fnv1_32", "md5",     "crc16",
    "crc32",    "crc32a",  "hsieh",    "murmur",  "jenkins", "one_at_a_time"};

using Words = std::vector<std::string>;

struct Backend {
  net::Address address;  // Empty for a master that sentinels know by its name.
  std::string name;      // Empty if none was given.
  int64_t weight = 1;
  std::vector<net::Address> replicas = {};

  // What its place on the ring is computed from, as in twemproxy.
  std::string ring_name() const {
    if (!name.empty()) return name;
    if (address.is_unix()) return address.host + ':';
    return address.port == 11211 ? address.host : address.text;
  }
  bool shares_server_with(const Backend& other) const {
    return !address.empty() && address.is_same_place(other.address);
  }
};

// announce_address. Where a part is left out, each client is told the one that it dialed.
struct Announced {
  std::string text;
  std::string host;
  uint16_t port = 0;
};

// conf/heatsink.conf says what each key means.
struct Config {
  net::Address listen{"127.0.0.1:7379", "127.0.0.1", 7379};
  net::Address http_listen{"127.0.0.1:7380", "127.0.0.1", 7380};
  Auth auth = Auth::kPassword;
  Words passwords;  // The conf file calls it `password`.
  std::string password_file;
  std::string http_password;
  std::string http_password_file;
  std::vector<std::string> http_hosts;
  bool protected_mode = true;
  bool allow_admin = false;
  std::vector<Words> admin_commands;  // In lower case.
  bool reuse_port = false;
  int64_t drain_ms = 0;
  int unixsocketperm = 0;
  PresentAs present_as = PresentAs::kStandalone;
  std::string announce_name = "mymaster";
  Announced announce_address;
  std::vector<net::Address> sentinel_listen;
  net::Address replica_listen;
  bool proxy_protocol = false;
  std::vector<net::Network> proxy_protocol_from;

  net::Address tls_listen;
  std::string tls_cert_file;
  std::string tls_key_file;
  std::string tls_ca_cert_file;
  net::ClientCertificates tls_auth_clients = net::ClientCertificates::kNo;
  bool backend_tls = false;
  std::string backend_tls_ca_cert_file;
  std::string backend_tls_cert_file;
  std::string backend_tls_key_file;
  std::string backend_tls_server_name;
  // What those files held when they were read. Empty where TLS is off.
  net::TlsContext tls_for_clients;
  net::TlsContext tls_for_backends;

  int64_t maxclients = 100'000;
  int64_t proto_max_bulk_len = int64_t{512} << 20;
  int64_t max_request_bytes = int64_t{1} << 30;
  int64_t max_arguments = int64_t{16} << 20;
  int64_t max_bytes_before_auth = int64_t{1} << 20;
  int64_t client_query_buffer_limit = int64_t{1} << 30;
  int64_t client_output_buffer_limit = int64_t{1} << 30;
  int64_t pubsub_output_buffer_limit = int64_t{32} << 20;
  int64_t maxmemory_clients = int64_t{2} << 30;
  int64_t max_private_connections = 10'000;
  int64_t max_user_connections = 1000;
  int64_t user_idle_ms = 60'000;
  int64_t max_reply_nesting = 10'000;

  Mode mode = Mode::kKetama;
  std::vector<Backend> backends{{{"127.0.0.1:6379", "127.0.0.1", 6379}, "", 1}};
  Hash hash = Hash::kFnv1a64;
  Distribution distribution = Distribution::kKetama;
  std::string hash_tag = "{}";
  int64_t redis_db = 0;
  bool allow_rehash = false;
  int64_t timeout_ms = 5000;
  int64_t health_check_ms = 1000;
  std::string backend_user;
  std::string backend_password;
  std::string backend_password_file;
  std::vector<net::Address> sentinels;
  std::string sentinel_user;
  std::string sentinel_password;
  std::string sentinel_password_file;
  CrossShardMulti cross_shard_multi = CrossShardMulti::kRefuse;
  std::vector<Rule> rules;
  std::vector<Quota> quotas;

  int64_t min_qps = 1000;
  double min_busy_percent = 5;
  int64_t min_bytes_per_second = int64_t{10} << 20;
  bool slow_lane = true;
  int64_t expire_ms = 100;
  int64_t cache_count = 1024;
  int64_t cache_bytes = int64_t{256} << 20;
  Consistency consistency = Consistency::kCoherent;
  ReadFrom read_from = ReadFrom::kPrimary;
  int64_t max_replica_lag_ms = 1000;
  bool tracking = true;
  bool split_mget = true;
  std::vector<Words> prewarm;
  std::vector<std::string> cache_commands;  // In lower case.
  int64_t stats_window_ms = 5000;
  double stats_sample_rate = 0.1;
  int64_t alert_qps = 10'000;
  double alert_busy_percent = 25;
  int64_t alert_surge_factor = 3;

  net::Address fleet_redis;
  std::string fleet_name;
  std::string fleet_user;
  std::string fleet_password;
  std::string fleet_password_file;
  bool fleet_tls = false;

  // Whether TCP clients must give the backends' password, as they would to Redis, because heatsink
  // has none of its own.
  bool takes_backend_password() const {
    return auth == Auth::kPassword && passwords.empty() && protected_mode &&
           !backend_password.empty();
  }
  bool may_need_login() const {
    return auth == Auth::kBackend || !passwords.empty() || takes_backend_password();
  }

  // The largest reply that heatsink puts together from cached or shared values.
  size_t max_built_reply_bytes() const {
    return std::min(client_output_buffer_limit, maxmemory_clients);
  }
  bool reads_from_replicas() const {
    return read_from == ReadFrom::kReplica ||
           std::ranges::count(rules, ReadFrom::kReplica, &Rule::read_from) > 0;
  }
  bool waits_for_rebuilds() const {
    return std::ranges::any_of(rules, [](const Rule& rule) { return rule.miss_wait_ms > 0; });
  }
  // Whether any key has this consistency.
  bool uses(Consistency wanted) const {
    return consistency == wanted || std::ranges::any_of(rules, [wanted](const Rule& rule) {
             return rule.consistency == wanted;
           });
  }

  // Whether any reply may be cached that a write must end.
  bool caches_coherently() const { return cache_count > 0 && uses(Consistency::kCoherent); }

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
