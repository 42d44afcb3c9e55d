#include "heatsink/proxy/client/recent_requests.h"

#include <algorithm>
#include <utility>

namespace heatsink::proxy {
namespace {

constexpr size_t kGenerationBytes = size_t{256} << 10;
constexpr size_t kGenerationRuns = 4096;
// A run that holds long values isn't worth copying.
constexpr size_t kMostBytesPerRequest = 2048;

}  // namespace

RecentRequests::RecentRequests() {
  for (Generation& generation : generations_) {
    generation.bytes.reserve(kGenerationBytes);
    generation.runs.reserve(kGenerationRuns);
  }
}

[[gnu::noinline]] void RecentRequests::keep(std::string_view requests, hot::Ticket first,
                                            size_t count) {
  if (count == 0 || requests.size() > std::min(count * kMostBytesPerRequest, kGenerationBytes))
    return;
  auto& [bytes, runs] = generations_.front();
  if (runs.size() == kGenerationRuns || bytes.size() + requests.size() > kGenerationBytes) {
    std::swap(generations_.front(), generations_.back());
    bytes.clear();
    runs.clear();
  }
  bytes += requests;
  runs.push_back({first, count, std::string_view(bytes).substr(bytes.size() - requests.size())});
}

bool RecentRequests::find(hot::Ticket ticket, resp::ScanSpace& space) const {
  for (const Generation& generation : generations_) {
    const auto run = std::ranges::upper_bound(
        generation.runs, ticket, {}, [](const Run& each) { return each.first + each.count; });
    if (run == generation.runs.end() || run->first > ticket) continue;
    std::string_view rest = run->requests;
    for (hot::Ticket next = run->first; next <= ticket; ++next) {
      const auto [status, size] = resp::RequestScanner().scan(rest, space);
      if (status != resp::RequestScanner::Status::kComplete) return false;
      rest.remove_prefix(size);
    }
    return true;
  }
  return false;
}

}  // namespace heatsink::proxy
