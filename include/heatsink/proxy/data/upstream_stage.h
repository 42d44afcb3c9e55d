// Hands the request to its connection. Backends follows redirects, and answers for a lost one.
//
// - Nothing waits here, so requests on one lane are sent in the order of their tickets.
// - The cache hears of a write just before it is sent, and a flight is launched only then.
// - A read that is sent later than it was looked up is shown to the cache again.
#pragma once

#include <typeinfo>

#include "heatsink/proxy/request/requests.h"

namespace heatsink::proxy {

// Where a request goes.
struct Destination {
  routing::Place place;
  const routing::Shard* shard = nullptr;
  backend::Connection* connection = nullptr;  // Null where servers redirect, or are fakes.
  bool is_for_all_keys = false;
};

class UpstreamStage {
 public:
  explicit UpstreamStage(Requests& requests) : requests_(requests) {}

  void send(Request& request) {
    request.protocol = request.access.lane.protocol();
    request.track = request.access.lane.track();
    request.may_be_stale = request.hot_command != 0 &&
                           requests_.cache.keeps_stale(request.hot_command, request.access);
    const bool is_usual =
        !request.extras && request.decision.action != hot::Decision::Action::kFill;
    is_usual ? send_usual(request) : send_unusual(request);
  }
  // These two are a short cut for a request that names one key and takes a shared connection. It
  // must not be late, observed or a flight, and must run no script.
  void find_destination(std::string_view key, const resp::Lane& lane, Destination& to) const {
    const routing::Topology& topology = requests_.backends.topology;
    to.is_for_all_keys = topology.is_one_server();
    to.place = topology.place_of(key, lane.db());
    to.shard = to.is_for_all_keys ? &topology.shards().front() : &topology.shard_at(to.place);
    if (has_real_servers_ && !topology.traits().redirects)
      to.connection = &to.shard->primary().connection(lane);
  }
  void send_straight(Request& request, const hot::Access& access, bool writes, bool is_slow,
                     const Destination& to) {
    if (to.connection == nullptr && !has_real_servers_) [[unlikely]]
      return send_usual(request);
    request.enter(Stage::kUpstream);
    if (is_slow) requests_.slow_log.follow(request);
    if (writes) {
      note_in_trail(request);
      begin_simple_write(request, access);
    }
    if (to.connection != nullptr)
      return routing::Topology::send_as_it_is(*to.connection, access.call,
                                              backend::Completion(request));
    requests_.backends.topology.send_to_slot(std::get<routing::Slot>(to.place), *to.shard,
                                             access.call, request.bytes.view(), access.lane,
                                             backend::Completion(request));
  }

 private:
  void send_usual(Request& request);
  static void note_in_trail(const Request& write) {
    Trail& trail = write.caller->trail;
    trail.last_write = write.access.ticket;
    if (std::exchange(trail.restarts_writes, false)) trail.first_write = trail.last_write;
  }
  void begin_write(Request& request, const command::Call& call, routing::Detour detour) {
    note_in_trail(request);
    call.key_count() != 1 || detour.batch != nullptr || !call.spec().writes_only_its_keys()
        ? begin_unusual_write(request, call, detour)
        : begin_simple_write(request, request.access);
  }
  void begin_simple_write(Request& request, const hot::Access& access) {
    requests_.cache.begin_write(access, access.key_hash, access.call.key(0), requests_.clock.now());
    request.writes_its_key = true;
  }
  void begin_unusual_write(Request& request, const command::Call& call, routing::Detour detour);
  void send_unusual(Request& request);
  void tell_cache(Request& request, routing::Detour detour);

  Requests& requests_;
  // With real servers, the usual request is spared a virtual call.
  const bool has_real_servers_ = typeid(requests_.backends) == typeid(Backends);
};

}  // namespace heatsink::proxy
