#include "heatsink/config/checks.h"

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"

namespace heatsink::config {
namespace {

void require(bool condition, const char* key, const std::string& problem) {
  if (!condition) throw Mistake{key, problem};
}

void check_listeners(const Config& config) {
  const bool is_open = config.protected_mode && !config.may_need_login();
  require(!is_open || config.listen.is_local(), "listen",
          config.listen.text + " is beyond loopback; set a password, or turn protected_mode off");
  require(
      !is_open || config.tls_listen.is_local() ||
          config.tls_auth_clients == net::ClientCertificates::kYes,
      "tls_listen",
      config.tls_listen.text +
          " is beyond loopback; set a password or tls_auth_clients, or turn protected_mode off");
  require(!config.listen.empty() || !config.tls_listen.empty(), "listen",
          "may be empty only if there is a tls_listen");
  require(!config.http_listen.is_unix(), "http_listen", "expected host:port, not a Unix socket");
  require(config.http_listen != config.listen, "http_listen", "is the same address as listen");
  require(config.tls_listen != config.listen && config.tls_listen != config.http_listen,
          "tls_listen", "is the same address as listen or http_listen");
  require(!config.reuse_port || (!config.listen.is_unix() && !config.tls_listen.is_unix()),
          "reuse_port", "a Unix socket can't be shared");
}

void check_side_ports(const Config& config) {
  std::vector<net::Address> taken{config.listen, config.tls_listen, config.http_listen};
  const auto check = [&](const net::Address& address, const char* key) {
    require(config.present_as == PresentAs::kSentinel, key, "needs present_as \"sentinel\"");
    require(!address.is_unix(), key, "expected host:port, not a Unix socket");
    require(std::ranges::count(taken, address) == 0, key,
            address.text + " is another of heatsink's own ports");
    taken.push_back(address);
  };
  for (const net::Address& address : config.sentinel_listen) check(address, "sentinel_listen");
  if (config.replica_listen.empty()) return;
  check(config.replica_listen, "replica_listen");
  const bool needs_certificate =
      config.listen.empty() && config.tls_auth_clients == net::ClientCertificates::kYes;
  require(!config.protected_mode || config.may_need_login() || needs_certificate ||
              config.replica_listen.is_local(),
          "replica_listen",
          config.replica_listen.text +
              " is beyond loopback; set a password, or turn protected_mode off");
}

void check_access(const Config& config) {
  const bool has_users = config.auth == Auth::kBackend;
  require(
      !has_users || config.passwords.empty(), "auth",
      "with \"backend\", the backends check passwords, so leave password and password_file out");
  require(
      !has_users || config.prewarm.empty(), "prewarm",
      "can't go with auth \"backend\", under which a reply is only for the user who fetched it");
  require(!config.allow_admin || config.admin_commands.empty(), "admin_commands",
          "allow_admin allows all of them; turn it off to allow only these");
  require(config.proxy_protocol || config.proxy_protocol_from.empty(), "proxy_protocol_from",
          "needs proxy_protocol");
  require(!config.announce_name.empty(), "announce_name", "may not be empty");
  require(config.present_as != PresentAs::kCluster || config.hash_tag == "{}" ||
              config.backends.size() == 1,
          "present_as",
          "a cluster's clients keep keys together with \"{}\", so hash_tag must be that");
}

void check_backends(const Config& config) {
  require(config.backend_user.empty() || !config.backend_password.empty(), "backend_user",
          "needs a backend_password");
  for (const Backend& backend : config.backends) {
    require(backend.address.empty() == (config.mode == Mode::kSentinel), "mode",
            "backends must be master names for \"sentinel\" and addresses otherwise; give the two "
            "together, in the file or as flags");
    require(backend.address.empty() ||
                (backend.address != config.listen && backend.address != config.tls_listen),
            "backends", backend.address.text + " is heatsink's own listen address");
    require(!config.backend_tls || !backend.address.is_unix() ||
                !config.backend_tls_server_name.empty(),
            "backend_tls", "a Unix socket has no name to verify; set backend_tls_server_name");
  }
  for (const Rule& rule : config.rules) {
    if (rule.backend.empty()) continue;
    require(config.mode != Mode::kCluster, "rules",
            "a cluster places keys itself, so no rule may have a \"backend\"; use a hash tag");
    require(config.find_backend(rule.backend).has_value(), "rules",
            "no backend has the name or address \"" + printable(rule.backend) + "\"");
  }
  require(config.mode != Mode::kCluster || config.hash_tag == "{}", "hash_tag",
          "a cluster's is always \"{}\"");
  require(config.mode != Mode::kCluster || config.hash == Hash::kFnv1a64, "hash",
          "a cluster places keys itself, so leave this out");
  require(config.mode != Mode::kCluster || config.distribution == Distribution::kKetama,
          "distribution", "a cluster places keys itself, so leave this out");
  require(config.mode != Mode::kCluster || config.redis_db == 0, "redis_db",
          "a cluster has only database 0");
  require(config.mode != Mode::kSentinel || !config.sentinels.empty(), "mode",
          "\"sentinel\" needs the addresses of sentinels");
  require(config.mode == Mode::kSentinel || config.sentinels.empty(), "sentinels",
          "needs the mode \"sentinel\"");
  require(config.sentinel_user.empty() || !config.sentinel_password.empty(), "sentinel_user",
          "needs a sentinel_password");
}

void check_rules(const Config& config) {
  for (const Rule& rule : config.rules) {
    require(
        rule.stale_ms.value_or(0) == 0 ||
            rule.consistency.value_or(config.consistency) != Consistency::kLinearizable,
        "rules",
        "stale_ms can't go with consistency \"linearizable\", which keeps no reply to serve later");
  }
}

void check_replicas(const Config& config) {
  const auto check = [](ReadFrom read_from, Consistency consistency, const char* key) {
    require(read_from != ReadFrom::kReplica || consistency != Consistency::kLinearizable, key,
            "read_from \"replica\" can't go with consistency \"linearizable\", since a replica may "
            "be behind");
  };
  check(config.read_from, config.consistency, "read_from");
  for (const Rule& rule : config.rules)
    check(rule.read_from.value_or(config.read_from), rule.consistency.value_or(config.consistency),
          "rules");
  const bool may_have_replicas = config.mode != Mode::kKetama ||
                                 std::ranges::any_of(config.backends, [](const Backend& backend) {
                                   return !backend.replicas.empty();
                                 });
  require(may_have_replicas || !config.reads_from_replicas(), "backends",
          R"(read_from is "replica", but no backend lists "replicas")");
}

void check_fleet(const Config& config) {
  require(config.fleet_redis.empty() || !config.fleet_name.empty(), "fleet_redis",
          "needs a fleet_name");
  require(config.fleet_name.empty() || !config.fleet_redis.empty(), "fleet_name",
          "needs a fleet_redis");
  require(config.fleet_user.empty() || !config.fleet_password.empty(), "fleet_user",
          "needs a fleet_password");
}

template <typename Load>
net::TlsContext read_certificates(const char* key, Load load) {
  try {
    return load();
  } catch (const Error& error) {
    throw Mistake{key, error.what()};
  }
}

void read_tls(Config& config) {
  if (!config.tls_listen.empty()) {
    require(!config.tls_cert_file.empty() && !config.tls_key_file.empty(), "tls_listen",
            "needs a tls_cert_file and a tls_key_file");
    require(
        config.tls_auth_clients == net::ClientCertificates::kNo || !config.tls_ca_cert_file.empty(),
        "tls_auth_clients", "needs a tls_ca_cert_file");
    config.tls_for_clients = read_certificates("tls_listen", [&] {
      return net::server_tls({config.tls_cert_file, config.tls_key_file, config.tls_ca_cert_file},
                             config.tls_auth_clients);
    });
  }
  if (config.backend_tls || config.fleet_tls) {
    require(config.backend_tls_cert_file.empty() == config.backend_tls_key_file.empty(),
            "backend_tls", "backend_tls_cert_file and backend_tls_key_file go together");
    config.tls_for_backends = read_certificates("backend_tls", [&] {
      return net::client_tls({config.backend_tls_cert_file, config.backend_tls_key_file,
                              config.backend_tls_ca_cert_file});
    });
  }
}

}  // namespace

std::optional<Mistake> complete(Config& config) {
  try {
    check_listeners(config);
    check_side_ports(config);
    check_access(config);
    check_replicas(config);
    check_backends(config);
    check_rules(config);
    check_fleet(config);
    read_tls(config);
    return std::nullopt;
  } catch (const Mistake& mistake) {
    return mistake;
  }
}

}  // namespace heatsink::config
