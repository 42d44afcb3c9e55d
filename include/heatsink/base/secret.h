#pragma once

#include <string_view>

namespace heatsink {

// Compares two secrets, in a time that gives away neither the length nor the content of `expected`.
bool is_same_secret(std::string_view given, std::string_view expected);

}  // namespace heatsink
