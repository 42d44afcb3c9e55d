// A guard is a rule that keeps wrong replies from clients. To prove that the simulation would
// notice if one were lost, its build can switch any guard off by name. In heatsink itself,
// guard_is_on() is a constant.
#pragma once

#include <string_view>

namespace heatsink {

#ifdef HEATSINK_SWITCHABLE_GUARDS
// The simulation defines this.
bool guard_is_on(std::string_view guard);
#else
constexpr bool guard_is_on(std::string_view /*guard*/) { return true; }
#endif

}  // namespace heatsink
