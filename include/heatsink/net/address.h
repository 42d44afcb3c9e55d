#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace heatsink::net {

// An address as the kernel takes it.
struct Endpoint {
  sockaddr_storage storage{};
  socklen_t length = 0;

  // From an IPv4 or IPv6 address in its usual spelling. It has no port.
  static std::optional<Endpoint> of_ip(std::string_view text);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  bool is_local() const;
  // As Redis's CLIENT LIST writes it.
  std::string name() const;
  Endpoint with_port(uint16_t port) const;
};

// What a host name stands for: endpoints that lack a port, or else the reason why there are none.
struct Resolution {
  std::vector<Endpoint> endpoints;
  std::string failure;
};

// Calls getaddrinfo, which blocks. IPv4 comes first, because where `localhost` has both kinds of
// address, servers often bind only that one.
Resolution look_up(const std::string& host, int flags = 0);

// An address as people write it: "host:port", "[ipv6]:port", "/path" or "unix:path".
struct Address {
  std::string text;
  std::string host;  // For a Unix socket, its path.
  uint16_t port = 0;

  static std::optional<Address> parse(std::string_view text);

  // From a host and a port as Redis reports them, where IPv6 has no brackets.
  static std::optional<Address> of(std::string_view host, std::string_view port);

  bool empty() const { return text.empty(); }
  bool is_unix() const { return port == 0 && !empty(); }
  // Whether a listener on this address is out of reach of other hosts.
  bool is_local() const;
  // Nothing if the host is a name, which has to be looked up.
  std::optional<Endpoint> literal() const;
  // Blocks, so it is for start-up only. Throws Error.
  Endpoint resolve() const;
  // Whether the two addresses mean the same, however they are spelled.
  bool is_same_place(const Address& other) const {
    return host == other.host && port == other.port;
  }
  bool operator==(const Address&) const = default;
};

}  // namespace heatsink::net
