#pragma once

#include "heatsink/base/fifo.h"
#include "heatsink/resp/reply.h"

namespace heatsink::backend {

// Something that is owed a reply. It gets exactly one, never during the call that asked for it, and
// must stay alive until then. It may destroy itself in on_reply().
class Waiter {
 public:
  virtual void on_reply(const resp::Reply& reply) = 0;

  Waiter* next_waiter = nullptr;  // For whichever queue it stands in.

 protected:
  ~Waiter() = default;
};

using WaiterQueue = Fifo<Waiter, &Waiter::next_waiter>;

}  // namespace heatsink::backend
