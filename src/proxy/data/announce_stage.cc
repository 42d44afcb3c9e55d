#include "heatsink/proxy/data/announce_stage.h"

namespace heatsink::proxy {
namespace {

struct AwaitingHolders final : Request::Place {
  AwaitingHolders(Leases& all, uint64_t number) : leases(all), wait(number) {}
  ~AwaitingHolders() override { leases.cancel(wait); }

  Leases& leases;
  uint64_t wait;
};

}  // namespace

// Finds the places that the write goes to, and returns whether it may go there at once.
bool AnnounceStage::find_places(Request& request) {
  const routing::Topology& topology = requests_.backends.topology;
  if (request.is_simple_write()) {
    request.place = topology.place_of(request.call().key(0), request.db);
    return requests_.leases.is_clear(request.place, request.access.key_hash);
  }
  PoolVector<routing::Place>& places = request.more().places;
  places.clear();
  for (const command::Call& call : request.calls()) {
    if (call.spec().may_change_any_key()) {
      for (const routing::Shard& shard : topology.shards()) places.emplace_back(shard.id());
    } else if (call.spec().changes_keys()) {
      for (size_t i = 0; i < call.key_count(); ++i) {
        const routing::Place place = topology.place_of(call.key(i), request.db);
        if (places.empty() || places.back() != place) places.push_back(place);
      }
    }
  }
  return places.empty() || requests_.leases.is_clear(places);
}

[[gnu::noinline]] bool AnnounceStage::pass_write(Request& request) {
  Leases& leases = requests_.leases;
  if (find_places(request)) return true;
  requests_.claim_keys(request);
  const Leases::Claim& claim = *request.extras->claim;
  if (leases.may_take(Leases::Step::kSend, claim)) return true;
  const uint64_t wait = leases.wait(Leases::Step::kSend, claim, [this, &request] {
    const std::shared_ptr<Request::KeptCall> call = request.extras->kept;
    request.go_on();
    next_(request);
  });
  request.wait(std::make_unique<AwaitingHolders>(leases, wait));
  return false;
}

}  // namespace heatsink::proxy
