#pragma once

#include <span>
#include <string>
#include <string_view>

namespace heatsink::routing {

// Several servers' INFO texts as one. Amounts are added up; all else is the first server's.
std::string merge_info(std::span<const std::string_view> texts);

}  // namespace heatsink::routing
