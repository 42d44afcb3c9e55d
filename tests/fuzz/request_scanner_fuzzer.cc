// However the input is cut up, the same requests are found, and each is fit to forward.
#include <cstdlib>

#include "heatsink/command/call.h"
#include "heatsink/command/catalog.h"
#include "heatsink/resp/owned_request.h"
#include "heatsink/resp/request_scanner.h"

namespace heatsink {
namespace {

void check(const resp::Request& request) {
  static const command::Catalog catalog;
  if (request.args.empty()) return;
  if (resp::OwnedRequest(request.args).get().bytes != request.bytes) std::abort();
  const command::Spec* spec = catalog.find(request.args);
  if (spec == nullptr || !spec->accepts(request.args.size())) return;
  const command::Call call(*spec, request);
  for (size_t i = 0; i < call.key_count(); ++i) {
    if (call.key_position(i) == 0 || call.key_position(i) >= request.args.size()) std::abort();
  }
}

// The requests, and then the error if there is one.
std::string scan_all(std::string_view input, size_t step, bool authenticated) {
  using Status = resp::RequestScanner::Status;
  resp::RequestScanner scanner;
  resp::ScanSpace space;
  std::string found;
  for (size_t used = 0, arrived = std::min(step, input.size()); used < input.size();) {
    // A copy of just the right size, so that reading past its end is caught.
    const std::vector<char> bytes(input.begin() + used, input.begin() + arrived);
    const auto [status, size] =
        bytes.empty() ? resp::RequestScanner::Result{Status::kIncomplete}
                      : scanner.scan({bytes.data(), bytes.size()}, space, authenticated);
    if (status == Status::kMalformed) return found + space.error;
    if (status == Status::kComplete) {
      check(space.request);
      if (!space.request.args.empty()) found += space.request.bytes;
      used += size;
    } else if (std::exchange(arrived, std::min(arrived + step, input.size())) == input.size()) {
      break;
    }
  }
  return found;
}

}  // namespace
}  // namespace heatsink

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const bool authenticated = size % 8 != 0;
  if (heatsink::scan_all(input, size, authenticated) !=
      heatsink::scan_all(input, 1 + size % 7, authenticated))
    std::abort();
  return 0;
}
