#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/base/time.h"
#include "heatsink/command/spec.h"
#include "heatsink/config/config.h"
#include "heatsink/report/fleet_status.h"
#include "heatsink/report/histogram.h"
#include "heatsink/report/load_row.h"
#include "heatsink/report/overflows.h"
#include "heatsink/report/party_row.h"
#include "heatsink/report/slow_requests.h"
#include "heatsink/report/stampede.h"

namespace heatsink::report {

// Counters run from the start of the process; docs/http.md says what each means.

struct ProxyCounters {
  uint64_t requests = 0;
  uint64_t hits = 0;
  uint64_t mget_key_hits = 0;
  uint64_t throttled = 0;
  uint64_t slow_lane_waits = 0;
  uint64_t lease_waits = 0;
  uint64_t miss_waits = 0;
  uint64_t miss_timeouts = 0;
  uint64_t old_values = 0;
  uint64_t timed_requests = 0;
  uint64_t spare_reads = 0;
  uint64_t errors = 0;
  uint64_t throttled_replies = 0;  // Those of the errors that are refusals under limit_qps.
  uint64_t protocol_errors = 0;
  uint64_t clients = 0;
  uint64_t clients_accepted = 0;
  uint64_t failed_logins = 0;
  uint64_t redirects = 0;
  uint64_t topology_changes = 0;
  uint64_t reloads = 0;
  uint64_t reloads_refused = 0;
  Overflows overflows;
  // By command::Spec::counter.
  std::array<uint64_t, command::kCounters> calls_of{};
  std::array<uint64_t, command::kCounters> errors_of{};
};

// One command, by its name.
struct CommandStatus {
  std::string name;
  uint64_t calls = 0;
  uint64_t errors = 0;
  Histogram latency;  // Each sample counts as often as the requests that it stands for.
};

struct CacheCounters {
  uint64_t coalesced = 0;
  uint64_t fills = 0;
  uint64_t backup_reqs = 0;
  uint64_t invalidations = 0;
  uint64_t stale_replies = 0;
  uint64_t entries = 0;
  uint64_t bytes = 0;
  uint64_t hot_commands = 0;
  uint64_t candidates_dropped = 0;
  uint64_t records_dropped = 0;
  uint64_t limits_dropped = 0;
  Histogram latency;
};

enum class BackendState : uint8_t { kIdle, kUp, kDown, kProbing };

struct ReplicaStatus {
  enum class State : uint8_t { kUp, kDown, kUnlinked, kBehind };
  const char* state_name() const {
    return std::array{"up", "down", "unlinked", "behind"}[static_cast<size_t>(state)];
  }

  std::string address;
  State state = State::kDown;
  uint64_t requests = 0;
  uint64_t in_flight = 0;
  uint64_t reads_failed_over = 0;
};

// As a server's INFO last gave it.
struct MemoryStatus {
  Time read_at;
  uint64_t used = 0;
  uint64_t most = 0;  // 0 if it has no limit.
  // What counts towards the limit and will never be evicted. Writes are refused once that is full.
  uint64_t lasting = 0;
  uint64_t evicted_keys = 0;
  double evictions_per_second = 0;
  std::string policy;
};

// The errors with which a server refuses all writes, by their codes.
constexpr std::array<std::string_view, 4> kWriteRefusals{"OOM", "MISCONF", "READONLY",
                                                         "NOREPLICAS"};

struct QuotaStatus {
  uint64_t passed = 0;
  uint64_t waits = 0;
  uint64_t refused = 0;
  uint64_t waiting = 0;                    // How many connections are waiting.
  std::shared_ptr<const Party> last_held;  // The sender that last had to wait, or was refused.
};

struct BackendStatus {
  // With health checks off, an idle backend must be trusted, or no request would ever try it.
  bool may_answer() const { return state == BackendState::kUp || state == BackendState::kIdle; }

  std::string name;
  std::string address;
  BackendState state = BackendState::kIdle;
  Duration silence{};  // For how long a health check has been waiting for its answer.
  std::string last_error;
  bool tracking = false;
  bool lacks_tracking = false;
  std::string tracking_error;
  uint64_t instances = 0;  // heatsink's instances at this server, this one included. 0 if unknown.
  std::string lease_error;
  std::string write_error;  // The error with which it is refusing writes, code first.
  std::array<uint64_t, kWriteRefusals.size()> write_refusals{};
  std::optional<MemoryStatus> memory;
  uint64_t connections = 0;
  uint64_t lent = 0;
  uint64_t requests = 0;
  uint64_t in_flight = 0;
  uint64_t unanswered = 0;
  uint64_t timeouts = 0;
  uint64_t connects = 0;
  uint64_t slow_lane_waiting = 0;
  Histogram latency;
  std::vector<ReplicaStatus> replicas;
};

// The reactor's state at one moment.
struct Snapshot {
  Time started;
  Time taken;
  int64_t taken_unix_ms = 0;
  uint64_t window = 0;  // The number of the stats window that is open.
  std::shared_ptr<const config::Config> config;
  uint64_t placement = 0;  // Its config::placement_fingerprint().
  ProxyCounters proxy;
  CacheCounters cache;
  Histogram upkeep;
  std::vector<BackendStatus> backends;
  std::vector<LoadRow> loads;
  size_t loads_left_out = 0;
  std::shared_ptr<const PartyRows> parties = std::make_shared<PartyRows>();
  Stampedes stampedes;
  size_t misses_waiting = 0;
  std::vector<QuotaStatus> quotas;      // As the config lists them.
  std::string reload_error;             // Why the last reload was refused, if it was.
  std::vector<CommandStatus> commands;  // Those that have been called.
  std::shared_ptr<const SlowRequests> slow_requests = std::make_shared<SlowRequests>();
  std::string last_throttled;  // The command and first key of the latest refusal.
  bool is_located = false;     // The topology is known.
  bool is_shutting_down = false;
  std::shared_ptr<const FleetStatus> fleet;  // Null if the instance is in no fleet.

  int64_t unix_ms_at(Time time) const {
    return taken_unix_ms + std::chrono::round<Millis>(time - taken).count();
  }
};

}  // namespace heatsink::report
