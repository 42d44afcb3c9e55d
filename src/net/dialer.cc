#include "heatsink/net/dialer.h"

#include "heatsink/base/error.h"
#include "heatsink/net/resolver.h"
#include "heatsink/net/socket.h"

namespace heatsink::net {

Dialer::Dialer(Loop& loop, Callback on_done)
    : on_done_(std::move(on_done)),
      ready_(loop, [this] { lookup_ ? on_resolved() : on_writable(); }) {}

void Dialer::dial(const Address& address) {
  cancel();
  if (const std::optional<Endpoint> endpoint = address.literal()) {
    untried_ = {*endpoint};
    try_next(0);
    return;
  }
  try {
    lookup_ = Resolver::get().start_or_join(address.host);
  } catch (const std::system_error& error) {
    on_done_(Fd(), std::string("cannot resolve its name: ") + error.what());
    return;
  }
  port_ = address.port;
  ready_.assign(lookup_->finished.get(), EV_READ);
  ready_.start();
}

void Dialer::cancel() {
  ready_.cancel();
  lookup_.reset();
  untried_.clear();
  fd_ = Fd();
}

void Dialer::on_resolved() {
  const std::shared_ptr<const Lookup> lookup = std::move(lookup_);
  const auto& [endpoints, failure] = lookup->resolution.get();
  if (endpoints.empty()) {
    on_done_(Fd(), "cannot resolve its name: " + failure);
    return;
  }
  for (const Endpoint& endpoint : endpoints) untried_.push_back(endpoint.with_port(port_));
  try_next(EHOSTUNREACH);
}

void Dialer::try_next(int last_error) {
  while (!untried_.empty()) {
    const Endpoint endpoint = untried_.front();
    untried_.erase(untried_.begin());
    Fd fd = open_socket(endpoint);
    if (fd && (connect(fd.get(), endpoint.get(), endpoint.length) == 0 || errno == EINPROGRESS)) {
      ready_.assign(fd.get(), EV_WRITE);
      ready_.start();
      fd_ = std::move(fd);
      return;
    }
    last_error = errno;
  }
  cancel();
  on_done_(Fd(), errno_text(last_error));
}

void Dialer::on_writable() {
  int error = 0;
  socklen_t length = sizeof error;
  getsockopt(fd_.get(), SOL_SOCKET, SO_ERROR, &error, &length);
  if (error == 0) {
    on_done_(std::move(fd_), "");
  } else {
    try_next(error);
  }
}

}  // namespace heatsink::net
