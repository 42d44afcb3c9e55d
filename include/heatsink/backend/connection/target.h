#pragma once

#include <string>
#include <string_view>

#include "heatsink/base/time.h"
#include "heatsink/config/config.h"
#include "heatsink/net/address.h"
#include "heatsink/net/tls.h"

namespace heatsink::backend {

// Which server to connect to, as which user, and with what settings.
struct Target {
  // Takes the backends' credentials and timeouts from `config`. An empty name stands for the
  // address.
  Target(const config::Config& config, const std::string& called, net::Address at)
      : name(called.empty() ? at.text : called),
        address(std::move(at)),
        user(config.backend_user),
        password(config.backend_password),
        tls(config.backend_tls ? config.tls_for_backends : nullptr),
        tls_name(config.backend_tls_server_name.empty() ? address.host
                                                        : config.backend_tls_server_name),
        timeout(Millis(config.timeout_ms)),
        health_check_period(Millis(config.health_check_ms)),
        users_log_in(config.auth == config::Auth::kBackend),
        max_private_connections(config.max_private_connections),
        max_user_connections(config.max_user_connections),
        user_idle_time(Millis(config.user_idle_ms)),
        max_reply_bytes(config.client_output_buffer_limit),
        max_reply_nesting(config.max_reply_nesting) {}

  // Whether an open connection to this target could serve the other target too.
  bool is_like(const Target& other) const {
    return name == other.name && user == other.user && !tls == !other.tls &&
           (address.empty() || (address == other.address && tls_name == other.tls_name));
  }

  std::string_view kind = "backend";  // For the log.
  std::string name;
  net::Address address;
  // Why the server can't be used, if it can't. Every request fails with this.
  std::string obstacle;
  bool must_be_master = false;
  bool needs_readonly = false;  // It is a cluster's replica, which otherwise redirects every read.
  bool holds_data = false;      // If so, all connections to the server must reach one process.
  bool tracks_changes = false;  // Whether its ChangeFeed is to run.
  bool is_vacant = false;       // It owns no keys: a cluster's master that has just joined.
  std::string user;
  std::string password;
  net::TlsContext tls;
  std::string tls_name;
  Duration timeout;
  Duration health_check_period;
  bool users_log_in;
  size_t max_private_connections;
  size_t max_user_connections;
  Duration user_idle_time;
  size_t max_reply_bytes;
  size_t max_reply_nesting;
};

}  // namespace heatsink::backend
