// Reads typed values out of JSON. Each reader throws BadValue, saying what it expected.
#pragma once

#include <json/value.h>

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/config/config.h"

namespace heatsink::config {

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
std::string read_text(const Json::Value& value);
// The position of the value among `choices`.
size_t read_choice(const Json::Value& value, std::span<const std::string_view> choices);
net::Address read_address(const Json::Value& value);
std::vector<Backend> read_backends(const Json::Value& value);
std::vector<Rule> read_rules(const Json::Value& value);
std::vector<std::string> read_cache_commands(const Json::Value& value);

}  // namespace heatsink::config
