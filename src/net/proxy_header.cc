#include "heatsink/net/proxy_header.h"

#include <netinet/in.h>

#include <cstring>

#include "heatsink/base/text.h"

namespace heatsink::net {
namespace {

using Status = ProxyHeader::Status;

constexpr std::string_view kTextStart = "PROXY ";
constexpr size_t kLongestText = 107;
constexpr std::string_view kBinaryStart{"\r\n\r\n\0\r\nQUIT\n", 12};
constexpr size_t kFixedBytes = 16;

bool may_start_with(std::string_view input, std::string_view start) {
  return start.starts_with(input.substr(0, start.size()));
}

std::optional<Endpoint> text_endpoint(int family, std::string_view host, std::string_view port) {
  const std::optional<Endpoint> endpoint = Endpoint::of_ip(host);
  const int64_t number = parse_integer(port).value_or(-1);
  if (!endpoint || endpoint->storage.ss_family != family || number < 0 || number > UINT16_MAX)
    return std::nullopt;
  return endpoint->with_port(number);
}

ProxyHeader parse_text(std::string_view input) {
  const size_t end = input.substr(0, kLongestText).find("\r\n");
  if (end == std::string_view::npos)
    return {input.size() < kLongestText ? Status::kIncomplete : Status::kMalformed};
  std::string_view words = input.substr(0, end).substr(kTextStart.size());
  const std::string_view protocol = take_until(words, " ");
  if (protocol == "UNKNOWN") return {Status::kComplete, end + 2};
  const int family = protocol == "TCP4" ? AF_INET : protocol == "TCP6" ? AF_INET6 : AF_UNSPEC;
  const std::string_view source_host = take_until(words, " ");
  const std::string_view destination_host = take_until(words, " ");
  const auto source = text_endpoint(family, source_host, take_until(words, " "));
  const auto destination = text_endpoint(family, destination_host, words);
  if (!source || !destination) return {Status::kMalformed};
  return {Status::kComplete, end + 2, Relayed{*source, *destination}};
}

uint16_t big_endian(std::string_view bytes) {
  return static_cast<uint8_t>(bytes[0]) << 8 | static_cast<uint8_t>(bytes[1]);
}

Endpoint binary_endpoint(std::string_view address, std::string_view port) {
  Endpoint endpoint;
  if (address.size() == 4) {
    endpoint.storage.ss_family = AF_INET;
    endpoint.length = sizeof(sockaddr_in);
    std::memcpy(&reinterpret_cast<sockaddr_in*>(&endpoint.storage)->sin_addr, address.data(), 4);
  } else {
    endpoint.storage.ss_family = AF_INET6;
    endpoint.length = sizeof(sockaddr_in6);
    std::memcpy(&reinterpret_cast<sockaddr_in6*>(&endpoint.storage)->sin6_addr, address.data(), 16);
  }
  return endpoint.with_port(big_endian(port));
}

ProxyHeader parse_binary(std::string_view input) {
  constexpr char kLocal = 0x20;
  constexpr char kProxy = 0x21;
  constexpr char kTcp4 = 0x11;
  constexpr char kTcp6 = 0x21;
  if (input.size() < kFixedBytes) return {Status::kIncomplete};
  if (input[12] != kLocal && input[12] != kProxy) return {Status::kMalformed};
  // The address family, and then the transport. A header that relays nothing may have any.
  constexpr std::array<size_t, 4> kAddressBytes{0, 12, 36, 216};
  const size_t family = static_cast<uint8_t>(input[13]) >> 4;
  const size_t size = kFixedBytes + big_endian(input.substr(14));
  if (input[12] == kProxy && (family >= kAddressBytes.size() || (input[13] & 0xf) > 2 ||
                              size - kFixedBytes < kAddressBytes[family]))
    return {Status::kMalformed};
  if (input.size() < size) return {Status::kIncomplete};
  if (input[12] == kLocal || (input[13] != kTcp4 && input[13] != kTcp6))
    return {Status::kComplete, size};

  // Two addresses and two ports, and then extensions that are of no use here.
  const size_t width = input[13] == kTcp4 ? 4 : 16;
  const std::string_view body = input.substr(0, size).substr(kFixedBytes);
  return {Status::kComplete, size,
          Relayed{binary_endpoint(body.substr(0, width), body.substr(2 * width)),
                  binary_endpoint(body.substr(width, width), body.substr(2 * width + 2))}};
}

}  // namespace

ProxyHeader ProxyHeader::parse(std::string_view input) {
  if (may_start_with(input, kTextStart)) return parse_text(input);
  return may_start_with(input, kBinaryStart) ? parse_binary(input)
                                             : ProxyHeader{Status::kMalformed};
}

}  // namespace heatsink::net
