#include "heatsink/report/party_row.h"

#include <algorithm>
#include <array>

namespace heatsink::report {

void keep_heaviest(PartyRows& rows, size_t most) {
  Load all{.requests = 1, .busy_micros = 1, .bytes = 1};
  for (const PartyRow& row : rows) all += row.load;
  std::ranges::sort(rows, std::greater(), [&all](const PartyRow& row) {
    return std::max({row.load.requests / all.requests, row.load.bytes / all.bytes,
                     row.load.busy_micros / all.busy_micros});
  });
  std::array<size_t, 2> kept{};
  std::erase_if(rows, [&](const PartyRow& row) { return ++kept[row.party->is_prefix] > most; });

  const auto by_time = [](const auto& part) {
    return std::pair(part.load.busy_micros, part.load.requests);
  };
  std::ranges::sort(rows, std::greater(), by_time);
  for (PartyRow& row : rows) {
    std::ranges::sort(row.shards, std::greater(), by_time);
    std::ranges::sort(row.activities, std::greater(), by_time);
  }
}

}  // namespace heatsink::report
