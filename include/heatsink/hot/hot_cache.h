// Finds hot commands (hks_map), caches their replies (hkc_map) and observes them (hk_record_map).
// There are no sockets here and time is an argument.
//
// What must always hold, unless a policy trades it away: once a write that was announced to
// begin_write() has run, or one has been reported to invalidate(), no later look_up() leads to a
// reply from before it. tests/simulation checks that.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "heatsink/base/hash.h"
#include "heatsink/hot/election.h"
#include "heatsink/hot/hk_record_map.h"
#include "heatsink/hot/hkc_map.h"
#include "heatsink/hot/hks_map.h"
#include "heatsink/hot/request_cost.h"
#include "heatsink/hot/stampede_finder.h"

namespace heatsink::hot {

// The keys that a write in flight may change.
struct WrittenKeys {
  uint32_t writes_to_all = 0;
  PoolVector<uint64_t> hashes;
};

struct HotKey {
  std::string key;
  int db;
  double qps;
};

// A command that may be hot across a fleet.
struct WarmCommand {
  uint64_t fleet_id;
  uint32_t requests;
  bool is_hot_alone;
  const report::Label* label;  // Null unless it is hot.
};

class HotCache {
 public:
  // Names the backend that a key lives on, for /hotkeys.
  using Locate = std::function<std::string(std::string_view key, int db)>;
  // Where keys move between servers in groups, as a cluster's slots do, gives a key's group.
  using GroupOf = std::function<std::optional<size_t>(std::string_view key)>;

  // `seed` keeps clients from choosing keys that collide.
  HotCache(const config::Config& config, uint64_t seed, Locate locate, GroupOf group_of, Time now);
  HotCache(const HotCache&) = delete;
  HotCache& operator=(const HotCache&) = delete;
  ~HotCache() = default;

  void configure(const config::Config& config);

  void set_on_cached(Election::OnCached on_cached) {
    election_.set_on_cached(std::move(on_cached));
  }

  void set_is_cut_off(Election::IsCutOff is_cut_off) {
    election_.set_is_cut_off(std::move(is_cut_off));
  }

  // Until a source is set, every command has a term that never ends.
  void set_term_source(HkcMap::TermSource source) { hkc_map_.set_term_source(std::move(source)); }

  const KeyHasher& hasher() const { return hasher_; }
  uint64_t hash_key(std::string_view key) const { return hasher_.of(key); }
  const Policies& policies() const { return policies_; }
  StampedeFinder& stampedes() { return stampedes_; }

  // Call it before look_up(), for a request that is observed. It gives the request's cost and, if
  // its key is hot, the reason. Either may make the command hot below min_qps.
  void appraise(const Access& access, RequestCost cost, std::optional<report::Reason> key_is_hot);
  // Counts a request that names a key, and says what to do with it. The decision's pointers last
  // until the cache is next used for anything but launch().
  Decision look_up(const Access& access, Time now);
  // look_up() in two steps. The result of the first holds for a whole streak of requests.
  struct Naming {
    uint64_t id_of(const Access& access) const {
      return kind ^ (by_arguments ? hash_bytes(access.call.request().encoded_arguments(), seed)
                                  : access.key_hash);
    }
    uint64_t kind;
    uint64_t seed;
    bool by_arguments;
  };
  Naming naming_of(const Access& access, Time now) {
    if (now >= slice_end_) [[unlikely]]
      advance(now);
    return naming_of(access);
  }
  Decision look_up(const Access& access, uint64_t id, Time now);
  // Replaces look_up() for a read of unknown cost that would wait in the slow lane. Returns true if
  // the read is cold and should be shared, because an identical one had to wait too.
  bool is_queued_twice(const Access& access);
  // Follows kKeyByKey. Returns the positions of the keys that may be hot, for each of which the
  // caller is to look_up() an MGET of that key alone. The other keys are counted here, and the
  // caller is to send them to Redis. If there is no list, the request must wait, as for kWait.
  std::optional<PoolVector<uint32_t>> find_hot_keys(const Access& access, Time now);
  // For an MGET of one of those keys. See HkcMap::has_settled_reply().
  bool has_settled_reply(const Access& access, Time now);
  // Replaces look_up() for one key of an MGET, when that key is read from Redis with the others
  // after all. If those others are `all_hot`, it says kFill when the key's reply is due to be
  // cached for the next time.
  Decision count_with_others(const Access& access, bool all_hot, Time now);
  // For the cold keys of an MGET: whether limit_qps lets them go to Redis.
  bool allow(const Access& access, Time now) { return limiter_.allow(access, now); }
  // Keeps a command cached whatever its rate. Says kFill when it is due to be fetched.
  Decision prewarm(const Access& access, Time now);

  // Starts a flight. Call it right after a decision of kFill or kHitAndRenew.
  void launch(const Decision& decision, const Access& access, Flight& flight, Time now) {
    hkc_map_.launch(*decision.command, access, flight, now);
  }
  // Every flight lands, if only with an error, before its waiters are answered.
  void land(const Flight& flight, const resp::Reply& reply, Time now);
  // For a read that is being sent: whether this command's stale reply may stand in for it.
  bool keeps_stale(uint64_t command_id, const Access& access);
  // Call it if such a read fails, or a flight that has landed. If it returns a stale reply, the
  // clients are to have that.
  SharedBytes on_error(uint64_t command_id, resp::Protocol protocol, const resp::Reply& error,
                       Time now);

  // Call it after a decision of kShare, if the read is sent by itself after all.
  void end_reply(uint64_t command_id, Time now);
  // Redis's reply to a hot command is going to a client. If it was a flight, that has landed.
  void on_reply(uint64_t command_id, resp::Protocol protocol, resp::Track track,
                std::string_view reply, Time now);
  // Like on_reply(), for a read that was cold when it was sent. The function below says whether it
  // needs calling.
  void on_cold_reply(Ticket ticket, uint64_t key_hash, resp::Track track, Time now) {
    hkc_map_.on_cold_reply(ticket, key_hash, track, now);
  }
  bool may_have_turned_hot(Ticket ticket) const { return ticket < hkc_map_.latest_watched_from(); }
  // For a read that is being sent later than its look_up(). Says kFill or kForward.
  Decision look_again(const Access& access, Time now);
  // The id that the command has, or would have if it were hot.
  uint64_t identify(const Access& access) const { return naming_of(access).id_of(access); }
  bool is_hot(uint64_t id) {
    const Candidate* known = hks_map_.find(id);
    return known != nullptr && known->hot;
  }

  // Before the write is sent; adds its keys to `keys`. end_write() follows its reply, or its loss.
  void begin_write(const Access& access, WrittenKeys& keys, Time now);
  void end_write(const WrittenKeys& keys);
  // Like the above, for a write of one key.
  void begin_write(const Access& access, uint64_t key_hash, std::string_view key, Time now);
  void end_write(uint64_t key_hash) { hkc_map_.ledger().end(key_hash); }

  bool is_being_written(uint64_t key_hash) { return hkc_map_.ledger().has_write_to(key_hash); }

  // invalidate() says that the key has changed. The last of these says that any key may have.
  void invalidate(uint64_t key_hash, Time now) { hkc_map_.invalidate(key_hash, now); }
  void invalidate(std::string_view key, Time now) { hkc_map_.invalidate(hash_key(key), now); }
  void invalidate_all(Time now) { hkc_map_.invalidate_all(now); }
  // These two drop replies whatever their policy. The one for a key returns how many it dropped.
  size_t purge(std::string_view key) {
    const uint64_t key_hash = hash_key(key);
    ++purges_[key_hash % purges_.size()];
    return hkc_map_.purge(key_hash);
  }
  void purge_all() { hkc_map_.purge_all(); }
  // A count that rises whenever purge() is called for this key, or for one that hashes alike.
  uint32_t purges_of(std::string_view key) const { return purges_[hash_key(key) % purges_.size()]; }
  // Keeps clients from joining the untracked flights that are out now. A client is about to count
  // on Redis's invalidations, and none will come for such a flight.
  void close_untracked_flights() { hkc_map_.close_untracked_flights(); }
  // A backend that was down answers again, so stale replies need a new failure.
  void forget_failures() { hkc_map_.forget_failures(); }
  // Call it when keys may live elsewhere, or be reached over other connections.
  void on_topology_change();
  // The keys of a group live elsewhere now, and their requests keep their order.
  void on_keys_moved(size_t group);
  // Demotes every hot command. The counts stay, so each turns hot again with its next request.
  void demote_all();

  // Records who sent a request whose decision says `sampled`.
  void note_sender(uint64_t command_id, const Sender& sender, size_t request_bytes) {
    hk_record_map_.add_sender(command_id, sender, request_bytes);
  }
  // The reply to a request whose decision said `sampled` is ready.
  void on_sample(uint64_t command_id, Duration latency, size_t reply_bytes);

  // Tells what has become of requests for a hot command, where look_up() couldn't know.
  void count(uint64_t command_id, Outcome outcome, uint32_t requests = 1);

  // Moves time on. Call it at least once a slice.
  void advance(Time now);
  bool window_is_over(Time now) const { return hk_record_map_.window_is_over(now); }
  // These two take one short step, and return whether more is to be done. elect_some() carries out
  // the election that advance() starts once a second, and frees demoted commands. The other adds
  // the rows that are due.
  bool elect_some();
  bool report_some(Time now, report::RowQueue& curr_queue);
  // The hottest keys of the hot commands, each with the sum of their rates, hottest first. A list
  // that took long to make is given again for a second.
  const std::vector<HotKey>& hot_keys(Time now);
  // For a fleet: the commands that are hot, or come at least min_qps / `divisor` times a second.
  std::vector<WarmCommand> warm_commands(size_t divisor);
  // What the other members see counts towards min_qps here.
  void set_requests_elsewhere(const std::function<uint64_t(uint64_t fleet_id)>& requests_of);

  uint64_t window() const { return hk_record_map_.window(); }
  report::CacheCounters counters() const;

 private:
  // Each login has commands of its own, so a reply goes only to those whom Redis gave it to.
  static uint64_t id_of(const command::Spec& spec, const resp::Lane& lane, bool cacheable,
                        uint64_t content) {
    return content ^ scramble(lane.scope() + (spec.number << 1 | (cacheable ? 1U : 0U)));
  }
  Naming naming_of(const Access& access) const;
  void note_forwarded(const Access& access);
  bool passes_min_qps(Candidate& candidate, const Access& access) const;
  PoolVector<uint64_t> hash_and_prefetch(std::span<const std::string_view> keys,
                                         uint64_t kind) const;
  bool may_serve_apart(const Candidate& part, Time now) const;
  bool keeps_mget_whole(const Candidate& key, const Policy& policy, const Access& access);
  void promote(Candidate& candidate, const Access& access, Time now, bool is_prewarmed = false);
  void demote(Candidate& candidate);
  void free_one_demoted();
  Decision::Action pass_by(const Access& access, Time now);
  Decision::Action share_or_pass_by(const HotCommand& command, const Access& access, Time now);

  CountedRate rate_of(const Candidate& candidate, Time now) const;

  uint64_t seed_;
  KeyHasher hasher_{seed_};
  Locate locate_;
  GroupOf group_of_;
  Policies policies_;
  report::CacheCounters counters_;
  Limiter limiter_;
  HksMap hks_map_;
  HkcMap hkc_map_;
  HkRecordMap hk_record_map_;
  Election election_;
  StampedeFinder stampedes_;
  size_t reported_ = 0;  // How many candidates this round has reported on.
  bool in_fleet_ = false;
  bool may_share_ = false;
  bool may_share_cold_ = false;
  Time slice_end_;
  uint64_t slices_passed_ = 0;
  std::vector<uint32_t> purges_ = std::vector<uint32_t>(16384);
  std::unordered_map<size_t, CommandList> by_group_;
  // The ids of the commands that appraise() saw last. A command becomes a candidate when it is seen
  // again.
  std::vector<uint64_t> appraised_ = std::vector<uint64_t>(1024);
  // Cold commands that had to wait in the slow lane.
  std::vector<uint64_t> queued_ = std::vector<uint64_t>(256);
  // Freeing a full cache at once would hold the reactor, so commands wait here for their turn.
  std::deque<std::unique_ptr<HotCommand>> demoted_;
  std::vector<uint64_t> cooled_;  // Commands that were demoted while they were listed.
  std::vector<HotKey> hot_keys_;
  Time hot_keys_reused_until_;
};

}  // namespace heatsink::hot
