#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "heatsink/net/address.h"

namespace heatsink::net {

// A range of IP addresses, such as "10.0.0.0/8", or a single one.
struct Network {
  static std::optional<Network> parse(std::string_view text);
  bool contains(const Endpoint& endpoint) const;
  bool operator==(const Network&) const = default;

  std::string text;
  std::array<uint8_t, 16> address;  // IPv4 is mapped into IPv6.
  size_t bits;
};

}  // namespace heatsink::net
