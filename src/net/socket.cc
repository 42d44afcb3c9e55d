#include "heatsink/net/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <filesystem>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"

namespace heatsink::net {
namespace {

void set_option(const Fd& fd, int level, int name, int value) {
  setsockopt(fd.get(), level, name, &value, sizeof value);
}

// A process that was killed leaves its socket file behind.
void remove_if_abandoned(const std::string& path, const Endpoint& endpoint) {
  std::error_code ignored;
  if (!std::filesystem::is_socket(path, ignored)) return;
  const Fd probe = open_socket(endpoint);
  if (connect(probe.get(), endpoint.get(), endpoint.length) != 0 && errno == ECONNREFUSED) {
    unlink(path.c_str());
  }
}

// Empty if the socket has lost that end.
Endpoint end_of(int fd, int (*get)(int, sockaddr*, socklen_t*)) {
  Endpoint end{{}, sizeof(sockaddr_storage)};
  return get(fd, reinterpret_cast<sockaddr*>(&end.storage), &end.length) == 0 ? end : Endpoint();
}

}  // namespace

Endpoint peer_of(int fd) { return end_of(fd, getpeername); }

std::string local_name(int fd) { return end_of(fd, getsockname).name(); }

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string peer_name(int fd) {
  const std::string name = peer_of(fd).name();
  return name == ":0" ? local_name(fd) : name;  // A Unix socket's peer has no name.
}

Fd open_socket(const Endpoint& endpoint) {
  Fd fd(socket(endpoint.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd && endpoint.storage.ss_family != AF_UNIX) {
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 20);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 3);
  }
  return fd;
}

Fd listen_on(const Address& address, ListenOptions options) {
  const Endpoint endpoint = address.resolve();
  if (address.is_unix()) remove_if_abandoned(address.host, endpoint);
  Fd fd = open_socket(endpoint);
  if (fd) set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (fd && options.shared) set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
  if (!fd || bind(fd.get(), endpoint.get(), endpoint.length) != 0 ||
      (address.is_unix() && options.permissions != 0 &&
       chmod(address.host.c_str(), options.permissions) != 0) ||
      listen(fd.get(), SOMAXCONN) != 0) {
    throw Error("cannot listen on " + address.text + ": " + errno_text(errno));
  }
  return fd;
}

bool has_peer_hung_up(int fd) {
  pollfd watched{fd, POLLRDHUP};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace heatsink::net
