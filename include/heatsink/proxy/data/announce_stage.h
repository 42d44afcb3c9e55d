// Must other instances hear of it first?
//
// - Only a write waits here: for the holders of its keys, or for news of who they are.
// - A write that passes knows the places that it goes to.
#pragma once

#include "heatsink/proxy/request/requests.h"

namespace heatsink::proxy {

class AnnounceStage {
 public:
  AnnounceStage(Requests& requests, Next next) : requests_(requests), next_(std::move(next)) {}

  bool pass(Request& request) {
    request.enter(Stage::kAnnounce);
    return (!request.spec.changes_keys() && request.bundle() == nullptr) || pass_write(request);
  }
  // A short cut for pass(), for a write of exactly one key at that place. If this returns false,
  // call pass().
  bool pass_usual(Request& request, routing::Place place) {
    return requests_.leases.is_clear(request.place = place, request.access.key_hash);
  }

 private:
  bool pass_write(Request& request);
  bool find_places(Request& request);

  Requests& requests_;
  Next next_;
};

}  // namespace heatsink::proxy
