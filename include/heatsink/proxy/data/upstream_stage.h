// Hands the request to its connection. Backends follows redirects, and answers for a lost one.
//
// - Nothing waits here, so requests on one lane are sent in the order of their tickets.
// - The cache hears of a write just before it is sent, and a flight is launched only then.
// - A read that is sent later than it was looked up is shown to the cache again.
#pragma once

#include <typeinfo>

#include "heatsink/proxy/request/requests.h"

namespace heatsink::proxy {

class UpstreamStage {
 public:
  explicit UpstreamStage(Requests& requests) : requests_(requests) {}

  void send(Request& request) {
    request.protocol = request.access.lane.protocol();
    request.track = request.access.lane.track();
    const bool is_usual =
        !request.extras && request.decision.action != hot::Decision::Action::kFill;
    is_usual ? send_usual(request) : send_unusual(request);
  }
  // These two are for a request that is neither late, nor observed, nor a flight. It names one key,
  // on this shard, takes a shared connection, and no server redirects.
  void send_quick(Request& request, const command::Call& call, const routing::Shard& shard) {
    if (!has_real_servers_ || !call.spec().goes_as_it_is()) [[unlikely]]
      return send_usual(request);
    request.enter(Stage::kUpstream);
    if (call.spec().changes_keys()) begin_write(request, call, {});
    routing::Topology::send_as_it_is(shard, call, request.access.lane,
                                     backend::Completion(request));
  }
  void send_slow(Request& request, const routing::Shard& shard);

 private:
  void send_usual(Request& request);
  void begin_write(Request& request, const command::Call& call, routing::Detour detour) {
    Trail& trail = request.caller->trail;
    trail.last_write = request.access.ticket;
    if (std::exchange(trail.restarts_writes, false)) trail.first_write = trail.last_write;
    if (call.key_count() != 1 || detour.batch != nullptr || !call.spec().writes_only_its_keys())
        [[unlikely]]
      return begin_unusual_write(request, call, detour);
    requests_.cache.begin_write(request.access, request.access.key_hash, call.key(0),
                                requests_.clock.now());
    request.writes_its_key = true;
  }
  void begin_unusual_write(Request& request, const command::Call& call, routing::Detour detour);
  void send_unusual(Request& request);
  void tell_cache(Request& request, routing::Detour detour);

  Requests& requests_;
  // Then the usual request is spared a virtual call.
  const bool has_real_servers_ = typeid(requests_.backends) == typeid(Backends);
};

}  // namespace heatsink::proxy
