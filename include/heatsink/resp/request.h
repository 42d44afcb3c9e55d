// The Redis protocol, with no sockets. Scanners find where a message ends without building it, and
// resume where they stopped, so a message costs time linear in its size however it is split.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "heatsink/base/shared_bytes.h"

namespace heatsink::resp {

enum class Protocol : uint8_t { kResp2, kResp3 };

// One command. `bytes` is always a well-formed array of bulk strings, fit to forward as it is, and
// `args` are views into it. Neither is owned: see RequestScanner::scan.
struct Request {
  std::string_view bytes;
  std::span<const std::string_view> args;
  // A copy of `bytes`, once there is one. All who keep the request share it.
  mutable const SharedBytes* shared = nullptr;

  SharedBytes keep() const { return shared != nullptr ? *shared : SharedBytes::copy_of(bytes); }

  // Arguments `first` (at least 1) to `last`, as they are encoded.
  std::string_view encoded(size_t first, size_t last) const {
    return {args[first - 1].end() + 2, args[last].end() + 2};
  }
  // All that follows the command's name.
  std::string_view encoded_arguments() const { return encoded(1, args.size() - 1); }
};

}  // namespace heatsink::resp
