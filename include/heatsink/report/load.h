#pragma once

#include <cstdint>

namespace heatsink::report {

// One percent of a shard's time is this many microseconds in each second.
constexpr double kMicrosPerPercent = 1e4;

// The measure by which something is hot. If it is by several, the one that it exceeds most.
enum class Reason : uint8_t { kRate, kTime, kBytes };

// What some requests ask of a shard: as a sum, or in each second.
struct Load {
  double requests = 0;
  double sent = 0;          // Those of them that reach Redis.
  double asked_micros = 0;  // Redis's time, if all of them reached it.
  double busy_micros = 0;   // Redis's time for those that do reach it.
  double bytes = 0;         // Of the requests and their replies.
  double stored = 0;        // Bytes of the writes that probably add to the shard's memory.

  Load& operator+=(const Load& other) {
    return *this = {requests + other.requests,
                    sent + other.sent,
                    asked_micros + other.asked_micros,
                    busy_micros + other.busy_micros,
                    bytes + other.bytes,
                    stored + other.stored};
  }
  Load operator*(double factor) const {
    return {requests * factor,    sent * factor,  asked_micros * factor,
            busy_micros * factor, bytes * factor, stored * factor};
  }
  double busy_percent() const { return busy_micros / kMicrosPerPercent; }
};

// How many requests met each of these fates: as a sum, or in each second.
struct Fates {
  double throttled = 0;
  double errors = 0;  // Not counting those refusals.
  double lost = 0;    // The errors for requests that Redis didn't run.
  double costly = 0;  // Those that were sent by way of the slow lane.
  double at_replicas = 0;

  Fates& operator+=(const Fates& other) {
    return *this = {throttled + other.throttled, errors + other.errors, lost + other.lost,
                    costly + other.costly, at_replicas + other.at_replicas};
  }
  Fates operator*(double factor) const {
    return {throttled * factor, errors * factor, lost * factor, costly * factor,
            at_replicas * factor};
  }
};

}  // namespace heatsink::report
