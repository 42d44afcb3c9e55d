// However the input is cut up, a reply ends in the same place, and all that reads one stays within
// it.
#include <cstdlib>
#include <vector>

#include "heatsink/resp/invalidation.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::resp {
namespace {

size_t scan_in_steps(std::string_view input, size_t step, bool forgetting) {
  ReplyScanner scanner;
  size_t forgotten = 0;
  for (size_t arrived = 0; arrived < input.size();) {
    arrived = std::min(arrived + step, input.size());
    // A copy of just the right size, so that reading past its end is caught.
    const std::vector<char> bytes(input.begin() + forgotten, input.begin() + arrived);
    const size_t size = scanner.scan({bytes.data(), bytes.size()});
    if (size != ReplyScanner::kIncomplete)
      return size == ReplyScanner::kMalformed ? size : forgotten + size;
    if (forgetting) forgotten += scanner.forget_checked();
  }
  return ReplyScanner::kIncomplete;
}

void check(std::string_view input) {
  ReplyScanner scanner;
  const size_t size = scanner.scan(input);
  if (size != scan_in_steps(input, 1 + input.size() % 7, input.size() % 2 == 0)) std::abort();
  if (size == ReplyScanner::kIncomplete || size == ReplyScanner::kMalformed) return;

  const std::string_view reply = input.substr(0, size);
  if (text_in(reply).size() > size || nests_deeper(reply, scanner.aggregates())) std::abort();
  for_each_invalidated(reply, [size](std::optional<std::string_view> key) {
    if (key && key->size() > size) std::abort();
  });
}

}  // namespace
}  // namespace heatsink::resp

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  heatsink::resp::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
