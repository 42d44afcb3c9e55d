// The names of the keys and channels that heatsink itself uses on a backend. Clients never see
// them.
#pragma once

#include <string_view>

namespace heatsink {

constexpr std::string_view kWaitMark = "__heatsink__:wait";
constexpr std::string_view kSlotChannel = "__heatsink__:slot";

}  // namespace heatsink
