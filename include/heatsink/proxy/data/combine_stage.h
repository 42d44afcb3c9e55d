// Can it ride on another request?
//
// - A request that rides gets the other's reply, and goes no further.
// - It rides on a fill only if the cache says so, and goes by itself after all if the fill's keys
//   had expired. Otherwise it rides only on a request that has *yet to be sent*, so no client can
//   tell that its read wasn't its own.
// - Each command and lane has a *series* of such shared requests, its *rounds*, with one out at a
//   time. Reads that come meanwhile gather for the next, which goes on at the end of a turn.
// - A read joins a series only if its client awaits nothing else. A cheap one also needs to have
//   little else behind it, which would have to wait for its round.
#pragma once

#include <unordered_map>

#include "heatsink/proxy/data/key_union.h"
#include "heatsink/proxy/request/requests.h"

namespace heatsink::proxy {

class CombineStage {
 public:
  // `ring_at` asks for a call of send_due() at that time or, if it has come, later in this turn.
  CombineStage(Requests& requests, std::function<void(Time)> ring_at, Next next)
      : requests_(requests), ring_at_(std::move(ring_at)), next_(std::move(next)) {}

  bool pass(Request& request) {
    request.enter(Stage::kCombine);
    return request.decision.action == hot::Decision::Action::kForward || try_to_ride(request);
  }
  void send_due();

  // These two are for a request whose client has a shared read waiting. may_follow() says whether
  // the request may go on: because it is more of that read, or because that read has now been sent.
  bool may_follow(Request& request);
  bool may_share(const Request& request);

 private:
  // An MGET in a round, until it is answered or goes by itself.
  struct Mget {
    Request* request;
    KeyUnion::Positions positions;
  };
  struct Series {
    Series(uint64_t its_id, const hot::Access& access, bool is_for_mgets)
        : id(its_id), first(access.call, access.lane), merges(is_for_mgets) {}
    uint64_t id;
    Request::KeptCall first;         // The read that began it.
    bool merges;                     // If so, each round is one MGET of its riders' keys.
    std::shared_ptr<KeyUnion> keys;  // The keys of the next such round.
    std::shared_ptr<Mget> last_mget;
    uint64_t hot_command = 0;
    backend::CompletionQueue gathered;
    uint32_t gathered_count = 0;
    bool is_observed = false;
    Request* round = nullptr;  // The round in flight. With none, the series is in `due_`.
    Time rests_until;
    Duration pace{};  // The least time between the rounds of its key.
    uint64_t key_hash = 0;
  };

  bool try_to_ride(Request& request);
  void ride_on_fill(Request& request);
  bool share(Request& request);
  bool merge(Request& request);
  Series* find(uint64_t id);
  Series& join(uint64_t id, Series* series, Request& request, bool merges);
  static bool is_for(const Series& series, const hot::Access& access);
  static Request* unsent_round(const Series& series);
  Time due_at(const Series& series) const;
  void make_due(Series& series);
  void send(Series& series);
  void send_alone(Request& request);
  void end_round(Series& series, const resp::Reply& reply);

  Requests& requests_;
  std::function<void(Time)> ring_at_;
  Next next_;
  PoolVector<Series*> due_;
  std::unordered_map<uint64_t, Series, std::hash<uint64_t>, std::equal_to<>,
                     PoolAllocator<std::pair<const uint64_t, Series>>>
      all_;
  Series* last_found_ = nullptr;
  std::vector<Time> next_paced_{4096};  // By key: when its next paced round may be sent.
  Time merge_again_at_;
  // The spec of a merged MGET. It takes TRYAGAIN as its reply: if one client's keys are in a slot
  // that is migrating, the other clients must not wait with it.
  std::optional<command::Spec> merged_mget_;
};

}  // namespace heatsink::proxy
