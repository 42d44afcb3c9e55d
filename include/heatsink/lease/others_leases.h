// The leases that other instances have at one server, and the notices of writes that go to them.
//
// - A lease is listed from its announcement until its holder gives it up, or must have heard that
//   it has ended.
// - A notice is *settled* once each holder of its keys has answered, or must have heard it.
// - A lease on a key that is being written gets a notice at once, ahead of its own answer.
#pragma once

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "heatsink/lease/presence.h"

namespace heatsink::lease {

class OthersLeases {
 public:
  static constexpr size_t kMost = size_t{1} << 20;

  OthersLeases(Host& host, Presence& presence) : host_(host), presence_(presence) {}
  OthersLeases(const OthersLeases&) = delete;
  OthersLeases& operator=(const OthersLeases&) = delete;
  ~OthersLeases() { forget(); }

  // Sends a notice for those of the keys that have a holder who has not had one yet. Null stands
  // for all keys.
  void give_notice(const KeyHashes* keys);
  bool is_settled(const KeyHashes* keys) const;
  // Tells holders that the writes are done, for each of the keys that had a notice and is no longer
  // being written.
  void conclude(const KeyHashes* keys);

  void on_message(const Message& message);
  void on_alarm();
  void forget();

 private:
  struct Key {
    std::vector<Member> holders;
    uint64_t notice = 0;   // The notice that the key's holders are sent, or 0 if there is none.
    bool is_open = false;  // Some holder may be waiting to hear that the writes are done.
  };
  struct Holder {
    std::unordered_set<uint64_t> keys;
    // By this time the member must have heard that its leases have ended.
    Time gone_at = Time::max();
  };
  struct Notice {
    uint64_t number;
    KeyHashes keys;
    std::unordered_set<Member> awaited;
    Time heard_by_all = Time::max();
  };
  using Keys = std::unordered_map<uint64_t, Key>;

  template <typename Visit>
  void for_each(const KeyHashes* keys, Visit visit);
  void on_lease(const Message& message);
  void release(Member member, const KeyHashes& keys);
  void remove(Member member);
  void end_soon(Holder& holder);
  void erase_if_unused(Keys::iterator key);
  void drop_settled();

  Host& host_;
  Presence& presence_;
  Keys keys_;
  std::unordered_map<Member, Holder> holders_;
  size_t leases_ = 0;
  std::deque<Notice> notices_;  // In order, from the oldest notice that isn't settled.
  uint64_t notices_sent_ = 0;
};

}  // namespace heatsink::lease
