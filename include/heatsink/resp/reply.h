#pragma once

#include <string_view>

#include "heatsink/base/shared_bytes.h"

namespace heatsink::resp {

// One whole reply, on loan for the length of a call.
struct Reply {
  std::string_view bytes;
  // Set if the bytes are all of a SharedBytes, so that keeping them needs no copy.
  const SharedBytes* shared = nullptr;
  // The reply is heatsink's own error, in place of one that a backend didn't give.
  bool unanswered = false;
  // The reply is heatsink's own error, in place of one that was beyond a limit. The command has
  // run.
  bool withheld = false;
  // If it answers a transaction: the first error that MULTI or a queued command got.
  const SharedBytes* queuing_error = nullptr;

  static Reply of(const SharedBytes& bytes) { return {bytes.view(), &bytes}; }
  static Reply failure(std::string_view error) { return {.bytes = error, .unanswered = true}; }
  SharedBytes keep() const { return shared != nullptr ? *shared : SharedBytes::copy_of(bytes); }
};

}  // namespace heatsink::resp
