#include "heatsink/stats/access.h"

#include <openssl/evp.h>

#include "heatsink/base/secret.h"
#include "heatsink/base/text.h"
#include "heatsink/net/socket.h"

namespace heatsink::stats {
namespace {

// From "Basic " and the Base64 of "user:password". Any user will do.
std::string password_in(std::string_view authorization) {
  if (!equals_ignoring_case(take_until(authorization, " "), "basic")) return "";
  std::string decoded(authorization.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<uint8_t*>(decoded.data()),
                                   reinterpret_cast<const uint8_t*>(authorization.data()),
                                   static_cast<int>(authorization.size()));
  decoded.resize(std::max<ptrdiff_t>(size - std::ranges::count(authorization, '='), 0));
  const size_t colon = decoded.find(':');
  return colon == std::string::npos ? "" : decoded.substr(colon + 1);
}

// The port says nothing: a tunnel changes it.
std::string host_in(std::string_view address) {
  const bool bracketed = address.starts_with('[');
  address.remove_prefix(bracketed ? 1 : 0);
  std::string host = to_lower(take_until(address, bracketed ? "]" : ":"));
  return host.starts_with("::ffff:") ? host.substr(7) : host;
}

bool is_our_host(const config::Config& config, const Caller& caller) {
  std::vector<std::string> ours = config.http_hosts;
  ours.insert(ours.end(), {"localhost", "127.0.0.1", "[::1]", config.http_listen.text,
                           caller.local_address, net::host_name()});
  return std::ranges::count(ours, host_in(*caller.host), host_in) > 0;
}

}  // namespace

std::optional<Response> refuse_caller(const config::Config& config, const Caller& caller,
                                      std::string_view path) {
  if (path == "/healthz" || path == "/readyz") return std::nullopt;
  if (!config.http_password.empty()) {
    if (is_same_secret(password_in(caller.authorization), config.http_password))
      return std::nullopt;
    return error_response(401,
                          "give http_password by HTTP Basic authentication, under any user name");
  }
  // Whoever puts a reverse proxy in front of a loopback port decides there who may pass.
  if (config.protected_mode && !caller.is_local && !config.http_listen.is_local()) {
    return error_response(403,
                          "these routes show key names, so other hosts need a password; set "
                          "http_password, or turn protected_mode off");
  }
  // Browsers always send a Host header, and some scripts never do.
  if (!caller.host || is_our_host(config, caller)) return std::nullopt;
  return error_response(
      403, "this Host is not one of heatsink's; add it to http_hosts, or set http_password");
}

}  // namespace heatsink::stats
