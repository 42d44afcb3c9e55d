#pragma once

#include <cstdint>

namespace heatsink::resp {

// Redis punishes by the connection. It closes one whose replies are too large, and stops one at its
// first write during CLIENT PAUSE WRITE. So clients share three connections, and each carries only
// requests that can bear what the others on it may cause. Each of those connections is a *track*.
enum class Track : uint8_t {
  kAside = 0,   // For heatsink's own questions on a user's behalf. As a request's need: any track.
  kReads = 1,   // Never paused. If it is closed, its requests are sent again.
  kWrites = 2,  // Its replies are small, so it is never closed for their size.
  kMixed = 3,   // Pipelines of both, and whatever writes and may have a large reply.
};
constexpr uint32_t kTracks = 4;

// A track that can carry the requests of both.
constexpr Track operator|(Track one, Track other) {
  return static_cast<Track>(static_cast<uint8_t>(one) | static_cast<uint8_t>(other));
}

constexpr bool carries(Track track, Track need) { return (track | need) == track; }

}  // namespace heatsink::resp
