// Reads typed values out of JSON. Each reader throws BadValue, saying what it expected.
#pragma once

#include <json/value.h>

#include <array>
#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/config/config.h"

namespace heatsink::config {

constexpr int64_t kMaxQps = 1'000'000'000;
constexpr int64_t kMaxBytes = int64_t{1} << 40;
constexpr int64_t kMaxWeight = 1'000'000;
constexpr int64_t kHourMs = 3'600'000;
constexpr int64_t kDayMs = 24 * kHourMs;
constexpr std::array<std::string_view, 3> kConsistencies{"coherent", "eventual", "linearizable"};
constexpr std::array<std::string_view, 2> kReadFroms{"primary", "replica"};

class BadValue : public std::runtime_error {
 public:
  BadValue(const Json::Value& value, const std::string& message)
      : std::runtime_error(message), offset(value.getOffsetStart()) {}

  ptrdiff_t offset;  // In the file.
};

[[noreturn]] void refuse(const Json::Value& value, std::string_view expected);
void refuse_unknown_keys(const Json::Value& object, std::span<const std::string_view> known);

int64_t read_integer(const Json::Value& value, int64_t least, int64_t most);
bool read_boolean(const Json::Value& value);
double read_percent(const Json::Value& value);
std::string read_text(const Json::Value& value);
// The position of the value among `choices`.
size_t read_choice(const Json::Value& value, std::span<const std::string_view> choices);
net::Address read_address(const Json::Value& value);
std::vector<Backend> read_backends(const Json::Value& value, Mode mode);
// A list of addresses, none of which may be repeated.
std::vector<net::Address> read_addresses(const Json::Value& value);
Announced read_announced(const Json::Value& value);
// Octal digits, as for chmod, in a string or not. An empty string gives 0.
int read_permissions(const Json::Value& value);
net::Network read_network(const Json::Value& value);
std::vector<net::Network> read_networks(const Json::Value& value);

// Reads a key that may be left out, and names it in an error.
template <typename Read>
void read_member(const Json::Value& object, const char* key, Read read) {
  if (!object.isMember(key)) return;
  try {
    read(object[key]);
  } catch (const BadValue& bad) {
    throw BadValue(object[key], std::string(key) + ": " + bad.what());
  }
}

}  // namespace heatsink::config
