#pragma once

#include <optional>

#include "heatsink/stats/routes.h"

namespace heatsink::stats {

struct Caller {
  std::optional<std::string_view> host;
  std::string_view authorization;
  std::string local_address;  // The one that it connected to, with its port.
  bool is_local = true;  // Whether it is on this host, as is any balancer that it came through.
};

// The health checks are open to all. For the other routes a password decides. Without one, the
// caller must be on this host under protected_mode, and must give a Host header of ours, or else
// any web page could point its own name at this address and read the keys.
std::optional<Response> refuse_caller(const config::Config& config, const Caller& caller,
                                      std::string_view path);

}  // namespace heatsink::stats
