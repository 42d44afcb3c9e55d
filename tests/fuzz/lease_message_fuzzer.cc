// What is accepted is within its bounds, and encodes to the very same bytes.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "heatsink/lease/message.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace lease = heatsink::lease;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::optional<lease::Message> message = lease::decode(input);
  if (message && (message->keys.size() > lease::kMostKeysInAMessage || encode(*message) != input))
    std::abort();
  return 0;
}
