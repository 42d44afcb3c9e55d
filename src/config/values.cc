#include "heatsink/config/values.h"

#include <json/writer.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <utility>

#include "heatsink/base/text.h"

namespace heatsink::config {
namespace {

constexpr size_t kMaxBackends = 1024;
constexpr size_t kMaxAddresses = 32;
constexpr size_t kMaxReplicas = 32;
constexpr size_t kMaxNameBytes = 255;

std::string describe(const Json::Value& value) {
  if (value.isObject()) return "an object";
  if (value.isArray()) return value.empty() ? "an empty list" : "a list";
  if (value.type() == Json::realValue) {
    return Json::valueToString(value.asDouble(), 15, Json::PrecisionType::significantDigits);
  }
  if (!value.isString()) return value.isNull() ? "null" : value.asString();
  const std::string text = value.asString();
  // An address may have been written as a URL, with a password in it.
  const size_t at = text.rfind('@');
  return concat({"\"", at == std::string::npos ? "" : "...",
                 printable(text.substr(at == std::string::npos ? 0 : at), 64), "\""});
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (to_lower(c) == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string read_backend_name(const Json::Value& value) {
  std::string name = read_text(value);
  if (name.empty() || name != printable(name, kMaxNameBytes)) {
    refuse(value, "a name of 1 to 255 bytes, all printable");
  }
  return name;
}

Backend read_backend(const Json::Value& value, Mode mode) {
  const bool by_name = mode == Mode::kSentinel;
  if (!value.isObject())
    return by_name ? Backend{{}, read_backend_name(value)} : Backend{read_address(value)};
  constexpr std::array<std::string_view, 4> kKeys{"address", "name", "weight", "replicas"};
  refuse_unknown_keys(value, kKeys);
  if (by_name && (value.isMember("address") || !value.isMember("name"))) {
    throw BadValue(value,
                   R"(expected a master's "name" and no "address": the sentinels know that)");
  }
  if (!by_name && !value.isMember("address"))
    throw BadValue(value, "expected an \"address\" in this backend");
  Backend backend;
  if (!by_name) backend.address = read_address(value["address"]);
  if (value.isMember("name")) backend.name = read_backend_name(value["name"]);
  read_member(value, "weight",
              [&](const auto& weight) { backend.weight = read_integer(weight, 1, kMaxWeight); });
  read_member(value, "replicas", [&](const Json::Value& replicas) {
    if (mode != Mode::kKetama)
      throw BadValue(replicas, "in this mode heatsink finds them itself, so leave this out");
    if (!replicas.isArray() || replicas.size() > kMaxReplicas)
      refuse(replicas, R"(a list of up to 32 addresses, such as ["10.0.0.2:6379"])");
    for (const Json::Value& item : replicas) backend.replicas.push_back(read_address(item));
  });
  return backend;
}

}  // namespace

void refuse(const Json::Value& value, std::string_view expected) {
  throw BadValue(value, concat({"expected ", expected, ", not ", describe(value)}));
}

void refuse_unknown_keys(const Json::Value& object, std::span<const std::string_view> known) {
  for (const std::string& key : object.getMemberNames()) {
    if (std::ranges::find(known, key) != known.end()) continue;
    const auto distance = [&](std::string_view name) { return edit_distance(key, name); };
    const std::string_view nearest = std::ranges::min(known, {}, distance);
    const std::string hint =
        distance(nearest) > 2 ? "" : concat({"; did you mean \"", nearest, "\"?"});
    throw BadValue(object[key], concat({"unknown key \"", printable(key, 64), "\"", hint}));
  }
}

int64_t read_integer(const Json::Value& value, int64_t least, int64_t most) {
  if (!value.isInt64() || value.asInt64() < least || value.asInt64() > most) {
    refuse(value, "a whole number from " + std::to_string(least) + " to " + std::to_string(most));
  }
  return value.asInt64();
}

double read_percent(const Json::Value& value) {
  if (!value.isNumeric() || value.asDouble() <= 0 || value.asDouble() > 100)
    refuse(value, "a number above 0 and at most 100");
  return value.asDouble();
}

bool read_boolean(const Json::Value& value) {
  if (!value.isBool()) refuse(value, "true or false");
  return value.asBool();
}

std::string read_text(const Json::Value& value) {
  // The value isn't quoted back: it may be a password.
  if (!value.isString()) throw BadValue(value, "expected a string in double quotes");
  return value.asString();
}

size_t read_choice(const Json::Value& value, std::span<const std::string_view> choices) {
  std::string expected;
  for (size_t i = 0; i < choices.size(); ++i) {
    if (value.isString() && value.asString() == choices[i]) return i;
    expected += concat({i == 0 ? "\"" : " or \"", choices[i], "\""});
  }
  refuse(value, expected);
}

net::Address read_address(const Json::Value& value) {
  if (value.isString()) {
    if (auto address = net::Address::parse(value.asString())) return *address;
  }
  refuse(value, R"(an address such as "127.0.0.1:6379", "[::1]:6379" or "/run/redis.sock")");
}

std::vector<Backend> read_backends(const Json::Value& value, Mode mode) {
  if (!value.isArray() || value.empty() || value.size() > kMaxBackends) {
    refuse(value, "a list of 1 to 1024 backends, such as [\"127.0.0.1:6379\"]");
  }
  std::vector<Backend> backends;
  for (const Json::Value& item : value) {
    Backend backend = read_backend(item, mode);
    for (const Backend& earlier : backends) {
      if (earlier.ring_name() == backend.ring_name()) {
        throw BadValue(item, "\"" + backend.ring_name() + "\" is listed twice");
      }
      if (mode == Mode::kCluster && earlier.address == backend.address) {
        throw BadValue(item, "\"" + backend.address.text + "\" is listed twice");
      }
    }
    backends.push_back(std::move(backend));
  }
  return backends;
}

net::Network read_network(const Json::Value& value) {
  const auto network = value.isString() ? net::Network::parse(value.asString()) : std::nullopt;
  if (!network) refuse(value, R"(an IP address, or a network such as "10.0.0.0/8")");
  return *network;
}

std::vector<net::Network> read_networks(const Json::Value& value) {
  if (!value.isArray()) refuse(value, R"(a list such as ["10.0.0.0/8", "::1"])");
  std::vector<net::Network> networks;
  for (const Json::Value& item : value) networks.push_back(read_network(item));
  return networks;
}

std::vector<net::Address> read_addresses(const Json::Value& value) {
  if (!value.isArray() || value.size() > kMaxAddresses) {
    refuse(value, "a list of up to 32 addresses, such as [\"127.0.0.1:26379\"]");
  }
  std::vector<net::Address> addresses;
  for (const Json::Value& item : value) {
    const net::Address address = read_address(item);
    if (std::ranges::count(addresses, address) == 0) addresses.push_back(address);
  }
  return addresses;
}

Announced read_announced(const Json::Value& value) {
  if (value.isString()) {
    const std::string text = value.asString();
    if (text.empty()) return {};
    if (const auto whole = net::Address::parse(text); whole && !whole->is_unix())
      return {text, whole->host, whole->port};
    for (const auto& with_any_port :
         {net::Address::parse(text + ":1"), net::Address::of(text, "1")}) {
      if (with_any_port && !with_any_port->is_unix() && !parse_integer(text))
        return {text, with_any_port->host};
    }
  }
  refuse(value, R"(a host, or a host and a port, such as "redis.example.com" or "10.0.0.5:6379")");
}

int read_permissions(const Json::Value& value) {
  const std::string digits = value.isString() || value.isUInt() ? value.asString() : "?";
  unsigned permissions = 0;
  const auto [stop, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), permissions, 8);
  if (!digits.empty() &&
      (error != std::errc() || stop != digits.data() + digits.size() || permissions > 0777))
    refuse(value, R"(permissions in octal, such as "0660")");
  return static_cast<int>(permissions);
}

}  // namespace heatsink::config
