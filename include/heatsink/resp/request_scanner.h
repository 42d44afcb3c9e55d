#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/resp/opening.h"
#include "heatsink/resp/request.h"

namespace heatsink::resp {

// Redis's own limit.
constexpr size_t kMaxLineBytes = size_t{64} << 10;

// Working memory that all the scanners of a thread share, so that an idle client holds none.
struct ScanSpace {
  enum class Limit : uint8_t { kNone, kRequestSize, kArguments, kBeforeAuth };

  int64_t max_bulk_bytes = int64_t{512} << 20;
  int64_t max_request_bytes = INT64_MAX;
  int64_t max_arguments = INT32_MAX;
  Request request;
  std::string error;
  Limit exceeded = Limit::kNone;  // The limit that the request is beyond, if that is the error.
  std::array<std::string_view, 64> few_args;
  std::vector<std::string_view> args;
  std::string rewritten;

  // Gives back what an unusually large request left behind.
  void shrink();
};

// Finds the requests in one client's input, accepting and refusing just what Redis does.
class RequestScanner {
 public:
  enum class Status : uint8_t { kComplete, kIncomplete, kMalformed };
  struct Result {
    Status status;
    size_t size = 0;  // A complete request's size in the input.
  };

  // Looks for a request at the start of `input`, which isn't empty.
  // - kComplete: it is in `space.request`, perhaps with no arguments at all, and lasts as long as
  //   both `input` and `space` are left alone.
  // - kIncomplete: call again with the same bytes and more.
  // - kMalformed: `space.error` has Redis's words for it.
  Result scan(std::string_view input, ScanSpace& space, bool authenticated = true);
  // A short cut for the request behind the one in `space`, whose opening is `opening`. If the input
  // starts with a whole request that opens alike and has short arguments, this puts it in `space`
  // and returns its size. Otherwise it returns 0, and `space.request` is no longer valid.
  static size_t scan_alike(const Opening& opening, std::string_view input, ScanSpace& space);

 private:
  Result scan_any(std::string_view input, ScanSpace& space, bool authenticated);
  Result scan_array(std::string_view input, ScanSpace& space, bool authenticated);

  // How far an incomplete request has been checked.
  size_t checked_bytes_ = 0;
  int64_t missing_args_ = 0;
};

}  // namespace heatsink::resp
