#include "heatsink/net/listener.h"

#include <glog/logging.h>

#include "heatsink/base/error.h"
#include "heatsink/net/socket.h"

namespace heatsink::net {
namespace {

constexpr int kAcceptsPerTurn = 256;

}  // namespace

Listener::Listener(Loop& loop, Address address, ListenOptions options,
                   std::function<void(Fd)> on_accept)
    : address_(std::move(address)),
      on_accept_(std::move(on_accept)),
      fd_(listen_on(address_, options)),
      ready_(loop, [this] { accept_waiting(kAcceptsPerTurn); }),
      pause_over_(loop, [this] { ready_.start(); }) {
  ready_.assign(fd_.get(), EV_READ | EV_PERSIST);
  ready_.start();
}

Listener::~Listener() {
  if (address_.is_unix()) unlink(address_.host.c_str());
}

void Listener::accept_waiting(int most) {
  for (int i = 0; i < most; ++i) {
    Fd accepted(accept4(fd_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (accepted) {
      on_accept_(std::move(accepted));
      continue;
    }
    if (const int error = errno; error != EAGAIN && error != ECONNABORTED) {
      LOG_EVERY_T(WARNING, 10) << "cannot accept on " << address_.text << ": " << errno_text(error);
      ready_.cancel();
      pause_over_.start_after(kAcceptPause);
    }
    return;
  }
}

}  // namespace heatsink::net
