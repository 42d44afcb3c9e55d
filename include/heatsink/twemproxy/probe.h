#pragma once

#include <optional>
#include <span>

#include "heatsink/config/config.h"

namespace heatsink::twemproxy {

// Whether the servers let a connection that hasn't logged in select the database. It goes by the
// first server that answers, and gives nothing if none of the first few does. It blocks for a
// second or two at most.
std::optional<bool> selects_without_login(std::span<const config::Backend> servers, int64_t db);

}  // namespace heatsink::twemproxy
