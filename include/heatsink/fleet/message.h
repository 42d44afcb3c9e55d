#pragma once

#include <optional>
#include <string>
#include <vector>

#include "heatsink/report/hot_row.h"
#include "heatsink/report/load_row.h"
#include "heatsink/report/party_row.h"

namespace heatsink::fleet {

constexpr size_t kMaxCounts = 64;
constexpr size_t kMaxLabels = 16;
constexpr size_t kMaxLoads = 32;
constexpr size_t kMaxParties = 32;
constexpr size_t kMaxShardsOfParty = 8;

// What members tell each other. docs/fleet.md has the format.
struct Message {
  struct Count {
    uint64_t command;
    uint32_t requests;  // In the sender's last second.
  };
  struct Labelled {
    uint64_t command;
    report::Label label;
  };

  uint64_t member = 0;
  std::optional<std::string> evicted_key;  // If there is one, the rest is empty.
  std::string name;
  uint32_t qps = 0;
  std::vector<Count> counts;
  std::vector<Labelled> labels;
};

// A member's warm keys and kinds.
struct LoadReport {
  uint64_t member = 0;
  std::vector<report::LoadRow> rows;  // Their ids, labels and loads; and a reason, if they are hot.
};

// A member's heaviest senders and prefixes.
struct PartyReport {
  uint64_t member = 0;
  report::PartyRows rows;  // Without their activities.
};

// A member's config::placement_fingerprint().
struct PlacementReport {
  uint64_t member = 0;
  uint64_t fingerprint = 0;
};

std::string encode(const PlacementReport& report);
std::optional<PlacementReport> decode_placement(std::string_view bytes);

std::string encode(const PartyReport& report);
std::optional<PartyReport> decode_parties(std::string_view bytes);
std::string encode(const LoadReport& report);
std::optional<LoadReport> decode_loads(std::string_view bytes);

std::string encode(const Message& message);
// Nothing if it is malformed, too large, or of another version. Its texts are made printable.
std::optional<Message> decode(std::string_view bytes);

}  // namespace heatsink::fleet
