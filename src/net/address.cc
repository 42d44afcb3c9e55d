#include "heatsink/net/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"

namespace heatsink::net {
namespace {

int look_up(const Address& address, int flags, Endpoint& endpoint) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* results = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &results);
  if (error != 0) return error;
  endpoint = endpoints_of(results).front();
  freeaddrinfo(results);
  return 0;
}

bool is_host_name(std::string_view host) {
  return !host.empty() && host.size() <= 253 && std::ranges::all_of(host, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  });
}

}  // namespace

bool Endpoint::is_local() const {
  if (storage.ss_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in*>(&storage)->sin_addr.s_addr) >> 24 == 127;
  }
  if (storage.ss_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(&storage)->sin6_addr);
  }
  return true;
}

std::vector<Endpoint> endpoints_of(const addrinfo* results) {
  std::vector<Endpoint> endpoints;
  for (; results != nullptr; results = results->ai_next) {
    Endpoint& endpoint = endpoints.emplace_back();
    std::memcpy(&endpoint.storage, results->ai_addr, results->ai_addrlen);
    endpoint.length = results->ai_addrlen;
  }
  std::stable_partition(endpoints.begin(), endpoints.end(),
                        [](const Endpoint& each) { return each.storage.ss_family == AF_INET; });
  return endpoints;
}

std::optional<Address> Address::parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  if (text.starts_with('/') || text.starts_with("unix:")) {
    const std::string_view path = text.substr(text.starts_with('/') ? 0 : 5);
    if (path.empty() || path.size() >= sizeof(sockaddr_un::sun_path)) return std::nullopt;
    return Address{std::string(text), std::string(path), 0};
  }
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::optional<int64_t> port = parse_integer(text.substr(colon + 1));
  if (!port || *port < 1 || *port > UINT16_MAX) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  Address address{std::string(text), std::string(host), static_cast<uint16_t>(*port)};
  if (bracketed ? !address.literal() : !is_host_name(host)) return std::nullopt;
  return address;
}

std::optional<Address> Address::of(std::string_view host, std::string_view port) {
  const bool is_ipv6 = host.find(':') != std::string_view::npos;
  if (!is_ipv6 && (!is_host_name(host) || host == "unix")) return std::nullopt;
  return parse(concat({is_ipv6 ? "[" : "", host, is_ipv6 ? "]:" : ":", port}));
}

std::optional<Endpoint> Address::literal() const {
  Endpoint endpoint;
  if (is_unix()) {
    auto* local = reinterpret_cast<sockaddr_un*>(&endpoint.storage);
    local->sun_family = AF_UNIX;
    host.copy(local->sun_path, sizeof local->sun_path - 1);
    endpoint.length = sizeof *local;
  } else if (look_up(*this, AI_NUMERICHOST, endpoint) != 0) {
    return std::nullopt;
  }
  return endpoint;
}

Endpoint Address::resolve() const {
  if (const std::optional<Endpoint> endpoint = literal()) return *endpoint;
  Endpoint endpoint;
  if (const int error = look_up(*this, 0, endpoint); error != 0) {
    throw Error("cannot resolve " + host + ": " + gai_strerror(error));
  }
  return endpoint;
}

}  // namespace heatsink::net
