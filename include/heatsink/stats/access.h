#pragma once

#include <optional>

#include "heatsink/stats/routes.h"

namespace heatsink::stats {

struct Caller {
  std::optional<std::string_view> host;
  std::string_view authorization;
  std::string local_address;  // The one that it connected to, with its port.
};

// With a password, that decides. Without one the Host header does, or else any web page could point
// its own name at this address and read the keys.
std::optional<Response> refuse_caller(const config::Config& config, const Caller& caller,
                                      std::string_view path);

}  // namespace heatsink::stats
