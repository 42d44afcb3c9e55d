#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/hot/access.h"
#include "heatsink/resp/request_scanner.h"

namespace heatsink::proxy {

// A copy of the latest requests of all clients, so that the slow log can name the key behind a
// reply that turns out to be large. Keeping each request with its reply would slow them all down,
// so a pipeline is copied in one piece, and is scanned again only if that is needed.
class RecentRequests {
 public:
  RecentRequests();

  // `requests` are `count` whole ones, as a client sent them, whose tickets follow on from `first`.
  void keep(std::string_view requests, hot::Ticket first, size_t count);
  // Puts the request in `space`, where it is valid until the next keep(). Returns false if it
  // wasn't kept, or has been pushed out.
  bool find(hot::Ticket ticket, resp::ScanSpace& space) const;

 private:
  struct Run {
    hot::Ticket first;
    size_t count;
    std::string_view requests;
  };
  // Neither grows past what is reserved, so the views stay valid.
  struct Generation {
    std::string bytes;
    std::vector<Run> runs;
  };

  std::array<Generation, 2> generations_;  // The newer first.
};

}  // namespace heatsink::proxy
