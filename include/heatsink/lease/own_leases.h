// The leases that this instance has, or wants, at one server.
//
// - A lease takes effect once every instance with standing must have heard of it.
// - From a writer's notice until that writer is done, the key has no reply here.
// - Whatever ends a lease ends the key's replies first, unless this instance is alone.
#pragma once

#include <unordered_map>

#include "heatsink/lease/presence.h"

namespace heatsink::lease {

class OwnLeases {
 public:
  static constexpr size_t kMost = 16384;

  OwnLeases(Host& host, Presence& presence) : host_(host), presence_(presence) {}

  // Whether the key may be cached during the term. Calling this takes a lease on the key, or keeps
  // it.
  bool covers(uint64_t key);
  void on_message(const Message& message);
  void on_heartbeat();
  // Ends all leases, and takes no new one for the time `rest`.
  void quit(Duration rest);
  // Ends all leases without telling the other instances, for when they can't be reached.
  void forget();

 private:
  struct Lease {
    enum class State : uint8_t { kWanted, kAnnounced, kHeld, kResting };

    bool is_known_to_others() const { return state == State::kAnnounced || state == State::kHeld; }

    State state = State::kWanted;
    Time asked_at;
    std::vector<Member> writers;
    Time written_since;  // Since when there have been `writers`.
    // Each notice of a write moves this time forward. While the lease rests, this is when the rest
    // ends.
    Time paid_until;
  };
  // One announcement is out at a time.
  struct Announcement {
    uint64_t number;
    KeyHashes keys;
    Time published = Time::max();
    int64_t answers_due = 0;
  };

  void on_write(const Message& notice);
  bool has_taken_effect(const Announcement& announcement) const;
  void announce();
  void sweep();

  Host& host_;
  Presence& presence_;
  std::unordered_map<uint64_t, Lease> leases_;
  KeyHashes wanted_;
  std::optional<Announcement> announcement_;
  uint64_t announcements_ = 0;
  bool has_announced_ = false;  // It has announced a lease since it last quit.
  Time announce_at_;
  Time sweep_at_;
};

}  // namespace heatsink::lease
