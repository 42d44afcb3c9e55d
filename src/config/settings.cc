#include "heatsink/config/settings.h"

#include <charconv>

#include "heatsink/base/text.h"
#include "heatsink/config/admin_commands.h"
#include "heatsink/config/quota_values.h"
#include "heatsink/config/rule_values.h"
#include "heatsink/config/values.h"

namespace heatsink::config {
namespace {

using Type = Setting::Type;

constexpr int64_t kMiB = int64_t{1} << 20;

// A setting kept in one field, which JSON can hold as it is.
template <typename Field, typename Read>
Setting plain(const char* name, Type type, Field Config::*field, const char* help, Read read) {
  return {name, type, help,
          [=](const Json::Value& value, Config& config) { config.*field = read(value); },
          [=](const Config& config) { return Json::Value(config.*field); }};
}

Setting integer(const char* name, int64_t Config::*field, int64_t least, int64_t most,
                const char* help) {
  return plain(name, Type::kNumber, field, help,
               [=](const Json::Value& value) { return read_integer(value, least, most); });
}

Setting boolean(const char* name, bool Config::*field, const char* help) {
  return plain(name, Type::kBoolean, field, help, read_boolean);
}

Setting secret(const char* name, std::string Config::*field) {
  return plain(name, Type::kSecret, field, "", read_text);
}

template <typename Enum>
Setting choice(const char* name, Enum Config::*field, const std::vector<std::string_view>& choices,
               const char* help) {
  return {name, Type::kText, help,
          [=](const Json::Value& value, Config& config) {
            config.*field = static_cast<Enum>(read_choice(value, choices));
          },
          [=](const Config& config) {
            return Json::Value(std::string(choices[static_cast<size_t>(config.*field)]));
          }};
}

Setting text(const char* name, std::string Config::*field, const char* help) {
  return plain(name, Type::kText, field, help, [](const Json::Value& value) {
    std::string read = read_text(value);
    if (read != printable(read, SIZE_MAX)) refuse(value, "printable text");
    return read;
  });
}

Setting address(const char* name, net::Address Config::*field, const char* help) {
  return {name, Type::kText, help,
          [=](const Json::Value& value, Config& config) { config.*field = read_address(value); },
          [=](const Config& config) { return Json::Value((config.*field).text); }};
}

Setting optional_address(const char* name, net::Address Config::*field, const char* help) {
  Setting setting = address(name, field, help);
  setting.read = [=](const Json::Value& value, Config& config) {
    config.*field =
        value.isString() && value.asString().empty() ? net::Address() : read_address(value);
  };
  return setting;
}

// A port alone keeps the host, so that instances can share a file and differ by one flag.
Setting http_listen(const char* help) {
  Setting setting = address("http_listen", &Config::http_listen, help);
  setting.read = [](const Json::Value& value, Config& config) {
    std::optional<net::Address> moved;
    if (value.isString() && value.asString().starts_with(':'))
      moved = net::Address::of(config.http_listen.host, value.asString().substr(1));
    config.http_listen = moved ? *moved : read_address(value);
  };
  return setting;
}

Setting at_start(Setting setting) {
  setting.needs_restart = true;
  return setting;
}

Setting addresses(const char* name, std::vector<net::Address> Config::*field, const char* help) {
  return {name, Type::kWords, help,
          [=](const Json::Value& value, Config& config) { config.*field = read_addresses(value); },
          [=](const Config& config) {
            Json::Value list(Json::arrayValue);
            for (const net::Address& each : config.*field) list.append(each.text);
            return list;
          }};
}

Setting announce_address(const char* help) {
  return {"announce_address", Type::kText, help,
          [](const Json::Value& value, Config& config) {
            config.announce_address = read_announced(value);
          },
          [](const Config& config) { return Json::Value(config.announce_address.text); }};
}

Setting unixsocketperm(const char* help) {
  return {"unixsocketperm", Type::kText, help,
          [](const Json::Value& value, Config& config) {
            config.unixsocketperm = read_permissions(value);
          },
          [](const Config& config) {
            std::array<char, 4> digits{'0'};
            char* end = std::to_chars(&digits[1], digits.end(), config.unixsocketperm, 8).ptr;
            return Json::Value(config.unixsocketperm == 0 ? "" : std::string(digits.data(), end));
          }};
}

Setting backends(const char* help) {
  return {"backends", Type::kWords, help,
          [](const Json::Value& value, Config& config) {
            config.backends = read_backends(value, config.mode);
          },
          [](const Config& config) {
            Json::Value list;
            for (const Backend& backend : config.backends) {
              Json::Value& item = list.append(Json::objectValue);
              item["address"] = backend.address.text;
              item["name"] = backend.ring_name();
              item["weight"] = backend.weight;
              for (const net::Address& replica : backend.replicas)
                item["replicas"].append(replica.text);
            }
            return list;
          }};
}

Setting rules() {
  return {"rules", Type::kObjects, "",
          [](const Json::Value& value, Config& config) { config.rules = read_rules(value); },
          [](const Config& config) { return show_rules(config.rules); }};
}

Setting quotas() {
  return {"quotas", Type::kObjects, "",
          [](const Json::Value& value, Config& config) { config.quotas = read_quotas(value); },
          [](const Config& config) {
            Json::Value list(Json::arrayValue);
            for (const Quota& quota : config.quotas) list.append(show_quota(quota));
            return list;
          }};
}

Json::Value show_words(const Words& words) {
  Json::Value list(Json::arrayValue);
  for (const std::string& word : words) list.append(printable(word, SIZE_MAX));
  return list;
}

Setting http_hosts(const char* help) {
  return {"http_hosts", Type::kWords, help,
          [](const Json::Value& value, Config& config) {
            if (!value.isArray())
              refuse(value, R"(a list of host names, such as ["heatsink.example"])");
            config.http_hosts.clear();
            for (const Json::Value& item : value) config.http_hosts.push_back(read_text(item));
          },
          [](const Config& config) { return show_words(config.http_hosts); }};
}

Setting prewarm() {
  return {"prewarm", Type::kObjects, "",
          [](const Json::Value& value, Config& config) {
            config.prewarm = read_prewarm(value, config);
          },
          [](const Config& config) {
            Json::Value list(Json::arrayValue);
            for (const Words& words : config.prewarm) list.append(show_words(words));
            return list;
          }};
}

Setting cache_commands(const char* help) {
  return {"cache_commands", Type::kWords, help,
          [](const Json::Value& value, Config& config) {
            config.cache_commands = read_cache_commands(value);
          },
          [](const Config& config) { return show_words(config.cache_commands); }};
}

Setting passwords() {
  return {"password", Type::kSecret, "",
          [](const Json::Value& value, Config& config) {
            config.passwords.clear();
            if (!value.isArray() && !read_text(value).empty())
              config.passwords = {value.asString()};
            if (!value.isArray()) return;
            for (const Json::Value& item : value) config.passwords.push_back(read_text(item));
            if (value.empty() || std::ranges::count(config.passwords, "") > 0)
              throw BadValue(value, "expected a list of one or more passwords, none of them empty");
          },
          [](const Config& config) { return show_words(config.passwords); }};
}

Setting admin_commands() {
  return {"admin_commands", Type::kObjects, "",
          [](const Json::Value& value, Config& config) {
            config.admin_commands = read_admin_commands(value);
          },
          [](const Config& config) { return show_admin_commands(config.admin_commands); }};
}

Setting proxy_protocol_from(const char* help) {
  return {"proxy_protocol_from", Type::kWords, help,
          [](const Json::Value& value, Config& config) {
            config.proxy_protocol_from = read_networks(value);
          },
          [](const Config& config) {
            Json::Value list(Json::arrayValue);
            for (const net::Network& network : config.proxy_protocol_from)
              list.append(network.text);
            return list;
          }};
}

std::string read_hash_tag(const Json::Value& value) {
  if (!value.isString() || (!value.asString().empty() && value.asString().size() != 2)) {
    refuse(value, R"(two ASCII characters such as "{}", or "")");
  }
  return value.asString();
}

double read_share(const Json::Value& value) {
  if (!value.isNumeric() || value.asDouble() <= 0 || value.asDouble() > 1) {
    refuse(value, "a number above 0 and at most 1");
  }
  return value.asDouble();
}

}  // namespace

const std::vector<Setting>& settings() {
  static const std::vector<Setting> all{
      at_start(optional_address("listen", &Config::listen, "where clients connect")),
      at_start(http_listen("where the page, /hotkeys and /metrics are served")),
      at_start(boolean("reuse_port", &Config::reuse_port,
                       "let several instances listen on the same ports")),
      at_start(unixsocketperm("the permissions of a Unix socket that it listens on, such as 0660")),
      choice("auth", &Config::auth, {"password", "backend"},
             "password, or backend to let Redis's own users log in"),
      passwords(),
      text("password_file", &Config::password_file, "a file of clients' passwords, one to a line"),
      secret("http_password", &Config::http_password),
      text("http_password_file", &Config::http_password_file, "a file that holds http_password"),
      http_hosts("more names that HTTP requests may give as their Host"),
      boolean("protected_mode", &Config::protected_mode,
              "let no one reach the data, or key names, without a password"),
      boolean("allow_admin", &Config::allow_admin,
              "forward CONFIG SET, DEBUG, ACL, MONITOR and the like"),
      admin_commands(),
      at_start(choice("present_as", &Config::present_as, {"standalone", "cluster", "sentinel"},
                      "what clients take heatsink for: standalone, cluster or sentinel")),
      text("announce_name", &Config::announce_name, "its master's name, as a sentinel"),
      announce_address("its host or host:port as a cluster or sentinel, if not the one dialed"),
      at_start(addresses("sentinel_listen", &Config::sentinel_listen,
                         "ports on which it is only a sentinel, as host:port,host:port")),
      at_start(optional_address("replica_listen", &Config::replica_listen,
                                "a port that its sentinels call a replica")),
      boolean("proxy_protocol", &Config::proxy_protocol, "require a load balancer's PROXY header"),
      proxy_protocol_from("the addresses or networks that may send one; by default, any"),
      choice("mode", &Config::mode, {"ketama", "cluster", "sentinel"},
             "ketama, cluster or sentinel"),
      backends("the redis-servers, cluster seeds or master names, with commas between"),
      addresses("sentinels", &Config::sentinels, "the sentinels, as host:port,host:port"),
      text("sentinel_user", &Config::sentinel_user, "the ACL user on the sentinels"),
      secret("sentinel_password", &Config::sentinel_password),
      text("sentinel_password_file", &Config::sentinel_password_file,
           "a file that holds sentinel_password"),
      choice("hash", &Config::hash, {kHashNames.begin(), kHashNames.end()},
             "what keys are placed by: any of twemproxy's, such as md5 or murmur"),
      choice("distribution", &Config::distribution,
             {kDistributionNames.begin(), kDistributionNames.end()},
             "how a key's hash picks a backend: ketama or modula"),
      plain("hash_tag", Type::kText, &Config::hash_tag,
            "the characters around the part of a key that places it", read_hash_tag),
      integer("redis_db", &Config::redis_db, 0, INT32_MAX, "the database that clients start in"),
      boolean("allow_rehash", &Config::allow_rehash, "start, or reload, even if that hides keys"),
      integer("drain_ms", &Config::drain_ms, 0, kHourMs,
              "after SIGTERM, how long to go on serving while /readyz says 503"),
      integer("timeout_ms", &Config::timeout_ms, 1, kHourMs,
              "how long a backend that owes replies may stay silent"),
      integer("health_check_ms", &Config::health_check_ms, 0, kHourMs,
              "how often each backend is sent a PING; 0 for never"),
      text("backend_user", &Config::backend_user, "the ACL user on the backends"),
      secret("backend_password", &Config::backend_password),
      text("backend_password_file", &Config::backend_password_file,
           "a file that holds backend_password"),
      choice("cross_shard_multi", &Config::cross_shard_multi, {"refuse", "split"},
             "split runs a transaction that spans shards as one on each"),
      rules(),
      quotas(),
      integer("min_qps", &Config::min_qps, 1, kMaxQps, "a key or command above this rate is hot"),
      plain("min_busy_percent", Type::kNumber, &Config::min_busy_percent,
            "so is one that asks for this share of its shard's time", read_percent),
      integer("min_bytes_per_second", &Config::min_bytes_per_second, 1, kMaxBytes,
              "so is one with this much traffic"),
      boolean("slow_lane", &Config::slow_lane,
              "make costly requests take turns, so that cheap ones don't queue behind them"),
      integer("expire_ms", &Config::expire_ms, 1, kDayMs,
              "how long a reply is kept, plus its own latency"),
      integer("cache_count", &Config::cache_count, 0, 100'000,
              "commands cached at most; 0 detects and reports only"),
      integer("cache_bytes", &Config::cache_bytes, 0, kMaxBytes, "memory for cached replies"),
      choice("consistency", &Config::consistency, {kConsistencies.begin(), kConsistencies.end()},
             "coherent, eventual or linearizable; the last is exact for outside writes too"),
      choice("read_from", &Config::read_from, {kReadFroms.begin(), kReadFroms.end()},
             "primary, or replica to send reads to replicas, which may be behind"),
      integer("max_replica_lag_ms", &Config::max_replica_lag_ms, 50, kHourMs,
              "a replica that is further behind takes no reads"),
      cache_commands("commands beyond Redis 7.0's that may be cached, as name,name"),
      prewarm(),  // After the rules and cache_commands, which it is checked against.
      boolean(
          "tracking", &Config::tracking,
          "have the backends report outside writes; without that, coherent reads are not cached"),
      boolean("split_mget", &Config::split_mget,
              "answer an MGET from the cache on each shard where all its keys are hot"),
      integer("stats_window_ms", &Config::stats_window_ms, 100, kHourMs,
              "the period that /hotkeys averages over"),
      plain("stats_sample_rate", Type::kNumber, &Config::stats_sample_rate,
            "the share of hot requests that /hotkeys samples", read_share),
      integer("alert_qps", &Config::alert_qps, 1, kMaxQps,
              "a key or command above this rate raises an alert"),
      plain("alert_busy_percent", Type::kNumber, &Config::alert_busy_percent,
            "so does a key or kind that takes this share of its shard's time", read_percent),
      integer("alert_surge_factor", &Config::alert_surge_factor, 2, 1'000'000,
              "traffic this many times its recent median raises an alert"),
      optional_address("fleet_redis", &Config::fleet_redis,
                       "the Redis through which instances pool their counts"),
      text("fleet_name", &Config::fleet_name, "the group of instances that this one belongs to"),
      text("fleet_user", &Config::fleet_user, "the ACL user on fleet_redis"),
      secret("fleet_password", &Config::fleet_password),
      text("fleet_password_file", &Config::fleet_password_file, "a file that holds fleet_password"),
      boolean("fleet_tls", &Config::fleet_tls, "use TLS towards fleet_redis"),
      at_start(
          optional_address("tls_listen", &Config::tls_listen, "where clients connect with TLS")),
      text("tls_cert_file", &Config::tls_cert_file, "the certificate chain that clients are shown"),
      text("tls_key_file", &Config::tls_key_file, "its key"),
      text("tls_ca_cert_file", &Config::tls_ca_cert_file,
           "the authorities of clients' certificates"),
      choice("tls_auth_clients", &Config::tls_auth_clients, {"no", "optional", "yes"},
             "whether clients need a certificate: no, optional or yes"),
      boolean("backend_tls", &Config::backend_tls, "use TLS towards backends and sentinels"),
      text("backend_tls_ca_cert_file", &Config::backend_tls_ca_cert_file,
           "their authorities, if not the system's"),
      text("backend_tls_cert_file", &Config::backend_tls_cert_file,
           "the certificate chain that they are shown"),
      text("backend_tls_key_file", &Config::backend_tls_key_file, "its key"),
      text("backend_tls_server_name", &Config::backend_tls_server_name,
           "the name in their certificates, if not their hosts'"),
      integer("maxclients", &Config::maxclients, 1, 10'000'000, "clients connected at once"),
      integer("proto_max_bulk_len", &Config::proto_max_bulk_len, kMiB, 512 * kMiB,
              "the longest argument; no more than the backends take"),
      integer("max_request_bytes", &Config::max_request_bytes, kMiB, 1024 * kMiB,
              "the largest request; no more than the backends take"),
      integer("max_arguments", &Config::max_arguments, 16, INT32_MAX,
              "the arguments of one request"),
      integer("max_bytes_before_auth", &Config::max_bytes_before_auth, 1024, kMaxBytes,
              "input held for a client that has yet to AUTH"),
      integer("client_query_buffer_limit", &Config::client_query_buffer_limit, kMiB, kMaxBytes,
              "input held for one client"),
      integer("client_output_buffer_limit", &Config::client_output_buffer_limit, kMiB, kMaxBytes,
              "replies held for one client, and the largest reply"),
      integer("pubsub_output_buffer_limit", &Config::pubsub_output_buffer_limit, 1024, kMaxBytes,
              "messages held for one client"),
      integer("maxmemory_clients", &Config::maxmemory_clients, 64 * kMiB, kMaxBytes,
              "memory for all clients' requests and replies"),
      integer("max_private_connections", &Config::max_private_connections, 1, 10'000'000,
              "connections to one backend for clients that block, watch or subscribe"),
      integer("max_user_connections", &Config::max_user_connections, 1, 100'000,
              "shared connections to one backend for users who have logged in"),
      integer("user_idle_ms", &Config::user_idle_ms, 100, kDayMs,
              "how long one of those stays open unused"),
      integer("max_reply_nesting", &Config::max_reply_nesting, 16, 10'000'000,
              "the depth of one reply"),
  };
  return all;
}

Json::Value to_json(const Config& config) {
  Json::Value object;
  for (const Setting& setting : settings()) {
    // Leave out the passwords, and the user names that they belong to.
    if (setting.type == Type::kSecret || setting.name.ends_with("_user")) continue;
    object[setting.name] = setting.show(config);
  }
  return object;
}

}  // namespace heatsink::config
