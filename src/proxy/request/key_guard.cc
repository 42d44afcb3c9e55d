#include "heatsink/proxy/request/key_guard.h"

#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"

namespace heatsink::proxy {

bool KeyGuard::holds_back(const hot::Access& access) {
  const command::Call& call = access.call;
  if (is_idle(access)) keys_.reset();
  // Order is kept by key, so a request that names none could overtake any other.
  if (call.key_count() == 0)
    return access.oldest_unanswered != hot::kNoTicket &&
           call.spec().route != command::Route::kPublish;
  for (size_t i = 0; keys_ && i < call.key_count(); ++i) {
    if (keys_->hashes[bit_of(call.key(i))]) return true;
  }
  return false;
}

void KeyGuard::note_sent(const hot::Access& access) {
  if (!keys_) keys_ = std::make_unique<Keys>();
  keys_->last_sent = access.ticket;
  for (size_t i = 0; i < access.call.key_count(); ++i)
    keys_->hashes[bit_of(access.call.key(i))] = true;
}

}  // namespace heatsink::proxy
