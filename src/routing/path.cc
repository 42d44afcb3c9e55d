#include "heatsink/routing/path.h"

namespace heatsink::routing {

std::weak_ptr<Detour*> Detour::handle() {
  if (!handle_) handle_ = std::allocate_shared<Detour*>(PoolAllocator<Detour*>(), this);
  return handle_;
}

[[gnu::noinline]] void Path::send_to_slot(Place place, const command::Call& call,
                                          backend::Waiter& waiter) const {
  if (detour != nullptr && detour->collect(place, call, waiter)) return;
  Parcel parcel{place, SharedBytes::copy_of(call.request().bytes)};
  parcel.add(call, 0);
  shards.router().send(std::move(parcel), lane, detour, waiter);
}

}  // namespace heatsink::routing
