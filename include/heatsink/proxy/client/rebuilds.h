#pragma once

// miss_wait_ms: gives a missing key's miss to one client, its *rebuilder*, and holds other clients'
// misses until the key is back. docs/stampedes.md says what users see.
//
// - A read goes its usual way. Only its reply is held, so letting that go is right at any time.
// - A held read runs again only together with all that its client has sent since, which must all be
//   reads. So its client's requests still take effect in their order.
// - No client is held while another waits for it, so waits form no chains and no cycles.
// - While anyone wants a missing key, Redis is asked for it every few milliseconds. That sees a
//   write whoever makes it, and tells a missing key from an empty reply.

#include <map>
#include <memory>

#include "heatsink/base/lru_map.h"
#include "heatsink/command/catalog.h"
#include "heatsink/net/alarm.h"
#include "heatsink/proxy/client/old_values.h"
#include "heatsink/proxy/data/data_path.h"

namespace heatsink::proxy {

class Client;

class Rebuilds {
 public:
  // What is kept for a client that has made a read under such a rule.
  struct Seat {
    Client& client;
    hot::Ticket last_read = 0;
    // How often its pipeline has paused so that a write could wait for such a read.
    uint8_t pauses = 0;
    Time held_since = Time::max();
  };

  Rebuilds(net::Loop& loop, const command::Catalog& catalog, DataPath& data,
           report::ProxyCounters& counters);
  Rebuilds(const Rebuilds&) = delete;
  Rebuilds& operator=(const Rebuilds&) = delete;
  ~Rebuilds();

  // Call it when the settings may have changed.
  void configure();
  // Whether a miss of this read may be held. If so, the read must go through serve_read().
  bool covers(const command::Call& call, int db) const;
  void serve_read(const std::shared_ptr<Seat>& seat, const command::Call& call);
  // Serves the call and returns true if it writes a key that has been missing. Otherwise it does
  // nothing.
  bool serve_write(Caller& caller, const command::Call& call);
  size_t waiting() const { return misses_.size(); }

 private:
  struct Key {
    enum class State : uint8_t {
      kMissed,      // The rebuilder has its miss. Redis has yet to confirm that the key is missing.
      kRebuilding,  // It has confirmed that.
      kWritten,     // The key is back.
      kEmpty,       // It exists, though replies to it look like misses.
      kAbsent,      // Clients have waited for it in vain, so none does until it has existed.
    };
    bool awaits_write() const { return state <= State::kRebuilding; }

    State state;
    Time until;         // When the state ends, unless it is kAbsent.
    hot::Ticket since;  // A read with an earlier ticket may have run before this state began.
    std::weak_ptr<Seat> rebuilder = {};
    // Set if the rebuilder's read could have got the same reply from a key that exists, as HGET
    // can. It is the hash of that read.
    uint64_t doubtful_read = 0;
    Time began = {};
    Time whole_at = {};  // Until this time, more writes may be coming to fill the list or hash.
  };
  // A missing key that other clients want too, besides its rebuilder.
  struct Watched {
    std::string name;
    int db;
    uint64_t hash;
    bool is_asking = false;
    Time ask_at = {};
  };
  // A key that a reply has shown to be missing.
  struct MissedKey {
    uint64_t id;
    uint64_t hash;
    std::string_view name;
    Duration wait;
  };
  struct Miss {
    Request* request;
    std::shared_ptr<Request::KeptCall> read;
    std::weak_ptr<Seat> seat;
    SharedBytes reply;
    PoolVector<MissedKey> keys;
  };
  enum class Verdict : uint8_t { kPass, kHold, kReadAgain, kOldValue };

  static uint64_t id_of(uint64_t key_hash, int db) { return key_hash + scramble(db); }
  const config::Rule* rule_of(const command::Call& call, size_t key, int db) const;
  OldValues& old_values();
  SharedBytes old_value_of(const Request::KeptCall& read);
  Key* find(uint64_t id);
  Key& watch(const MissedKey& missed, int db, Key key);
  bool inspect(const std::shared_ptr<Seat>& seat, Request& request, const resp::Reply& reply);
  void note_value(const Request& request, uint64_t id);
  Verdict judge(const Miss& miss, const std::shared_ptr<Seat>& seat);
  Verdict judge(const Miss& miss, const MissedKey& missed, Seat& seat);
  bool yields_to(const Key& key, const Miss& miss) const;
  bool is_awaited(Seat& seat);
  void make_rebuilder(const Miss& miss, const std::shared_ptr<Seat>& seat);
  void on_written(const Request& write, uint64_t key_hash, const resp::Reply& reply);
  void on_lifetime(uint64_t id, hot::Ticket asked, Time asked_at, const resp::Reply& reply);
  void end_rebuild(Key& key, Key::State state, bool may_be_partial = false);
  void ask_redis();
  void release_misses();
  void on_alarm();
  void ring_soon() { alarm_.ring_at(rests_until_); }
  Time now() const { return data_.requests().clock.now(); }

  const command::Catalog& catalog_;
  DataPath& data_;
  report::ProxyCounters& counters_;
  config::RuleSet rules_;
  // Keys that only one client has missed are kept apart, so that a flood of them pushes out none
  // that matter.
  LruMap<Key> missed_by_one_;
  LruMap<Key> missed_by_several_;
  std::map<uint64_t, Watched> watched_;
  std::vector<Miss> misses_;  // The misses that are being held, the oldest first.
  // For each rebuilder, the latest key for which another client has waited on it.
  std::vector<uint64_t> awaited_keys_ = std::vector<uint64_t>(4096);
  std::optional<OldValues> old_values_;  // Made when first needed, and again after a reload.
  net::Alarm alarm_;
  Time rests_until_;
};

}  // namespace heatsink::proxy
