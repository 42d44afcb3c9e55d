#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "heatsink/base/time.h"
#include "heatsink/report/hot_row.h"
#include "heatsink/report/load.h"

namespace heatsink::report {

// A hot key, summed over every command that names it, or a hot kind of command.
struct LoadRow {
  struct Part {
    std::string name;
    Load load;
    bool only_reads = false;
    std::string queued = {};  // For EXEC: the transaction's command that names the key.
    size_t rule = 0;          // As in Label.
  };

  // A key's label has no command, and a kind's has no key.
  bool is_kind() const { return !label->command.empty(); }

  uint64_t id = 0;  // The same in every instance.
  std::shared_ptr<const Label> label;
  Reason reason = Reason::kRate;
  Load load;                   // In each second.
  std::vector<Part> commands;  // For a key: the commands that name it.
  Senders senders;
  uint64_t samples = 0;           // The total that the senders' counts are part of.
  std::optional<Time> hot_since;  // Empty if it is only warm.
  Fates fates;                    // In each second. A fleet doesn't pool them.
  uint32_t members = 0;           // For a fleet's sum: how many members it covers.
};

}  // namespace heatsink::report
