#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "heatsink/base/time.h"

namespace heatsink::report {

// Who sent a request. Each text is printable, and empty if it isn't known.
struct Requester {
  uint64_t id = 0;
  std::string name;  // The client's name or else its host, as on /hotkeys.
  std::string address;
  std::string user;
};

// A request that was slow or had a large reply. It holds none of the request's values.
struct SlowRequest {
  uint64_t id = 0;  // Requests with the same id are repeats of each other.
  Time at;
  std::string command;
  std::optional<std::string> key;
  bool is_key_cut = false;
  size_t keys = 0;  // How many keys it names.
  int db = 0;
  std::string backend;  // Empty if it may have gone to several.
  Requester client;
  std::optional<Duration> round_trip;
  std::optional<Duration> redis_time;  // Only if it was timed.
  uint64_t reply_bytes = 0;
  uint32_t among = 1;  // How many requests, this one included, may have caused the delay.
  bool unanswered = false;
  uint64_t count = 1;  // The request and its repeats.
};

struct SlowRequests {
  static constexpr Millis kSlowFrom{10};
  static constexpr size_t kLargeFrom = size_t{64} << 10;

  std::vector<SlowRequest> slow;  // The latest last.
  std::vector<SlowRequest> large;
};

}  // namespace heatsink::report
