#pragma once

#include <string>
#include <string_view>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/report/snapshot.h"

namespace heatsink::backend {

// What a server's INFO and its errors say of its memory, and of whether it takes writes.
class Vitals {
 public:
  enum class Eviction : uint8_t { kIgnoresUse, kByRecency, kByFrequency };

  explicit Vitals(Connection& connection) : connection_(connection) {}

  // Asks the server for INFO, unless it was asked lately. A server that `is_busy` is asked more
  // often.
  void refresh(bool is_busy);
  // Call it with each error that the server gives.
  void on_error(std::string_view error);

  Eviction eviction() const;
  void describe(report::BackendStatus& status) const;

 private:
  struct Keys {
    double with_ttl = 0;
    double without_ttl = 0;
  };

  void ask(std::string_view section, void (Vitals::*read)(std::string_view));
  void read_memory(std::string_view info);
  void read_evictions(std::string_view info);
  void read_keyspace(std::string_view info);
  double estimate_lasting(double bytes);
  void read_role(std::string_view info);
  bool is_refusing_with(std::string_view code) const;
  Time now() const { return connection_.peer().loop().now(); }

  Connection& connection_;
  Time asked_at_;
  std::optional<report::MemoryStatus> memory_;
  Keys keys_;
  Keys estimated_at_keys_;
  double estimated_at_bytes_ = 0;
  double lasting_ = 0;
  Time evictions_read_at_;

  std::string write_error_;
  Time write_error_stands_until_;
  std::array<uint64_t, report::kWriteRefusals.size()> write_refusals_{};
};

}  // namespace heatsink::backend
