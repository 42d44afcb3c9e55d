#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>

#include "heatsink/backend/completion.h"
#include "heatsink/base/hash.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/config/config.h"
#include "heatsink/hot/access.h"
#include "heatsink/hot/hot_cache.h"
#include "heatsink/proxy/data/backends.h"
#include "heatsink/proxy/data/key_union.h"
#include "heatsink/proxy/data/meter.h"
#include "heatsink/proxy/data/reply_counter.h"
#include "heatsink/proxy/data/slow_lane.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/owned_request.h"

namespace heatsink::proxy {

// Lets reads of one hot command share a request to Redis. Only reads that came *before the request
// is sent* share it, so Redis runs it after each was asked and before each is answered, and no
// client can tell that its read wasn't its own. Nothing is stored.
//
// Each command and lane has a *series* of requests, one in flight at a time. Reads that come
// meanwhile gather for the next *round*, which is sent at the end of the loop's turn in which the
// last one returns. DataPath sees that a client sends nothing else while it has a read in a series.
class SharedReads {
 public:
  // Says what a series is of.
  using Id = uint64_t;

  // `ring_at` asks for a call of send_due() at that time or, if it has come, later in this turn.
  SharedReads(const config::Config& config, Backends& backends, hot::HotCache& cache, Meter& meter,
              SlowLane& slow_lane, ReplyCounter& replies, TurnClock& clock,
              std::function<void(Time)> ring_at)
      : config_(config),
        backends_(backends),
        cache_(cache),
        meter_(meter),
        slow_lane_(slow_lane),
        replies_(replies),
        clock_(clock),
        ring_at_(std::move(ring_at)) {}

  // For MGETs, `command_id` is any number that tells which shards they need.
  static Id id_of(uint64_t command_id, const resp::Lane& lane) {
    return command_id + scramble(lane.number() + 1);
  }

  class Series;
  // Null if there is none just now.
  Series* find(Id id) {
    return last_found_ != nullptr && last_found_->id_ == id ? last_found_ : search(id);
  }
  // Whether a read of this very command belongs in the series.
  static bool is_for(const Series& series, const hot::Access& access);
  // Whether a read that joined now would cause no further request.
  static bool is_gathering(const Series* series);

  // `series` is what find() gave. `seen` is null unless the read is being observed.
  void join(Id id, Series* series, const hot::Access& access, uint64_t command_id,
            const Observation* seen, backend::Completion done);
  // For an MGET that has hot keys among others. Its round is one MGET of all their keys. One
  // client's keys may fail that, so each is then sent again by itself.
  bool has_room_for_mget(Id id, const command::Call& call);
  void join_mget(Id id, const hot::Access& access, std::span<const uint32_t> hot_keys,
                 backend::Completion done);
  // Sends the read that joined last now, if nothing else keeps it until the end of the turn.
  bool send_early(Series& series);
  void send_due();

  // An MGET in a round. It has no completion once it has been sent by itself.
  struct Mget {
    resp::OwnedRequest request;
    KeyUnion::Positions positions;
    std::optional<backend::Completion> done;
  };

  class Series final : public SlowLane::Waiter {
   public:
    Series(SharedReads& owner, Id id, const resp::Lane& lane, const command::Spec& spec)
        : owner_(owner), id_(id), lane_(lane), spec_(spec) {}

   private:
    friend SharedReads;
    enum class State : uint8_t { kDue, kAwaitingTurn, kInFlight };

    void on_turn() override { owner_.make_due(*this); }

    SharedReads& owner_;
    Id id_;
    resp::Lane lane_;
    const command::Spec& spec_;
    std::optional<resp::OwnedRequest> request_;  // Unless it is for MGETs,
    std::shared_ptr<KeyUnion> keys_;             // whose next round reads these.
    std::shared_ptr<Mget> last_mget_;
    uint64_t command_id_ = 0;
    backend::CompletionQueue gathered_;
    size_t gathered_count_ = 0;
    State state_ = State::kDue;
    bool is_observed_ = false;
    Time rests_until_;
  };

 private:
  Series& start(Id id, const hot::Access& access);
  Series* search(Id id);
  void make_due(Series& series);
  void send(Series& series);
  void send_alone(const Series& series, Mget& mget);
  backend::Completion take_round(Series& series, Duration rest);

  const config::Config& config_;
  Backends& backends_;
  hot::HotCache& cache_;
  Meter& meter_;
  SlowLane& slow_lane_;
  ReplyCounter& replies_;
  TurnClock& clock_;
  std::function<void(Time)> ring_at_;
  // It must outlive `all_`: a series that is destroyed passes its turn on, which makes another due.
  PoolVector<Series*> due_;
  std::unordered_map<Id, Series, std::hash<Id>, std::equal_to<>,
                     PoolAllocator<std::pair<const Id, Series>>>
      all_;
  Series* last_found_ = nullptr;
  Time merge_again_at_;
};

}  // namespace heatsink::proxy
