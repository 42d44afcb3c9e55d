#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace heatsink::report {

// Every bound that can be reached. docs/limits.md says what happens then.
enum class Overflow : uint8_t {
  kClients,
  kRequestSize,
  kArguments,
  kBeforeAuth,
  kClientInput,
  kClientOutput,
  kClientMemory,
  kTransaction,
  kPrivateConnections,
  kReplySize,
  kReplyNesting,
  kRedirects,
  kScripts,
  kHksMap,
  kHkRecordMap,
  kLimitedKeys,
  kHotkeyRows,
  kEpisodes,
  kHttpConnections,
  kFleet,
  kHotKeys,
  kUserConnections,
  kFailedLogins,
  kLeases,
  kSenders,
  kQuotaQueue,
  kRebuilds,
};

constexpr auto kOverflowNames =
    std::to_array<std::string_view>({"clients",          "request_size",  "arguments",
                                     "before_auth",      "client_input",  "client_output",
                                     "client_memory",    "transaction",   "private_connections",
                                     "reply_size",       "reply_nesting", "redirects",
                                     "scripts",          "hks_map",       "hk_record_map",
                                     "limited_keys",     "hotkey_rows",   "episodes",
                                     "http_connections", "fleet",         "hot_keys",
                                     "user_connections", "failed_logins", "leases",
                                     "senders",          "quota_queue",   "rebuilds"});

struct Overflows {
  uint64_t& operator[](Overflow which) { return counts[static_cast<size_t>(which)]; }

  std::array<uint64_t, kOverflowNames.size()> counts{};
};

}  // namespace heatsink::report
