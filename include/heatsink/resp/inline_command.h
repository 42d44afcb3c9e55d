#pragma once

#include <string_view>
#include <vector>

#include "heatsink/base/pool.h"

namespace heatsink::resp {

// Splits a line such as `SET k "a b\n"` by Redis's quoting rules. `args` become views into
// `unquoted`. Returns false if the quotes don't balance.
bool split_inline_command(std::string_view line, PoolVector<char>& unquoted,
                          std::vector<std::string_view>& args);

}  // namespace heatsink::resp
