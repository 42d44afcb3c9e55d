// The names of the keys and channels that heatsink itself uses on a backend. Clients never see
// them.
#pragma once

#include <string_view>

namespace heatsink {

constexpr std::string_view kWaitMark = "__heatsink__:wait";
constexpr std::string_view kSlotChannel = "__heatsink__:slot";
// The names of all the channels on which instances meet begin so.
constexpr std::string_view kLeaseChannels = "__heatsink__:leases";
constexpr std::string_view kReservedChannel =
    "-NOPERM this channel is reserved for heatsink's instances\r\n";

}  // namespace heatsink
