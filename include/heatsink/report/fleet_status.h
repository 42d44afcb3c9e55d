#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "heatsink/report/hot_row.h"
#include "heatsink/report/load_row.h"
#include "heatsink/report/party_row.h"

namespace heatsink::report {

struct FleetMember {
  std::string name;
  bool is_self = false;
  uint64_t qps = 0;
  Time last_heard;
  // The member's placement fingerprint, once it has sent one.
  std::optional<uint64_t> placement;
};

// A command that is hot in sum.
struct FleetRow {
  std::shared_ptr<const Label> label;
  uint64_t qps = 0;
  uint32_t members = 0;
};

struct FleetStatus {
  bool connected = false;
  std::string last_error;
  uint64_t reports_sent = 0;
  uint64_t reports_received = 0;
  uint64_t reports_malformed = 0;
  std::vector<FleetMember> members;
  std::vector<FleetRow> rows;
  std::vector<LoadRow> loads;
  PartyRows parties;
};

}  // namespace heatsink::report
