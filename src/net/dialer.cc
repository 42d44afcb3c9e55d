#include "heatsink/net/dialer.h"

#include <event2/dns.h>

#include "heatsink/base/error.h"
#include "heatsink/net/socket.h"

namespace heatsink::net {

Dialer::Dialer(Loop& loop, Callback on_done)
    : loop_(loop), on_done_(std::move(on_done)), writable_(loop, [this] { on_writable(); }) {}

void Dialer::dial(const Address& address) {
  cancel();
  if (const std::optional<Endpoint> endpoint = address.literal()) {
    untried_ = {*endpoint};
    try_next(0);
    return;
  }
  evdns_base* resolver = loop_.resolver();
  if (resolver == nullptr) {
    on_done_(Fd(), "cannot resolve its name: /etc/resolv.conf gives no name server");
    return;
  }
  evdns_base_clear_host_addresses(resolver);  // It would keep the file as it was at the start.
  evdns_base_load_hosts(resolver, "/etc/hosts");
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  lookup_ = std::make_shared<Dialer*>(this);
  evdns_getaddrinfo(resolver, address.host.c_str(), std::to_string(address.port).c_str(), &hints,
                    on_resolved, new std::weak_ptr<Dialer*>(lookup_));
}

void Dialer::cancel() {
  lookup_.reset();
  writable_.cancel();
  fd_ = Fd();
}

void Dialer::on_resolved(int error, addrinfo* results, void* token) {
  const std::unique_ptr<std::weak_ptr<Dialer*>> lookup(static_cast<std::weak_ptr<Dialer*>*>(token));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(results, evutil_freeaddrinfo);
  const std::shared_ptr<Dialer*> waiting = lookup->lock();
  if (!waiting) return;
  Dialer& self = **waiting;
  if (error != 0) {
    self.on_done_(Fd(), std::string("cannot resolve its name: ") + evutil_gai_strerror(error));
    return;
  }
  self.untried_ = endpoints_of(results);
  self.try_next(EHOSTUNREACH);
}

void Dialer::try_next(int last_error) {
  while (!untried_.empty()) {
    const Endpoint endpoint = untried_.front();
    untried_.erase(untried_.begin());
    Fd fd = open_socket(endpoint);
    if (fd && (connect(fd.get(), endpoint.get(), endpoint.length) == 0 || errno == EINPROGRESS)) {
      writable_.assign(fd.get(), EV_WRITE);
      writable_.start();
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
