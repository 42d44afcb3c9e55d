#pragma once

#include "heatsink/net/address.h"
#include "heatsink/net/fd.h"

namespace heatsink::net {

// A non-blocking stream socket that sends small writes at once and notices a peer that has
// vanished. Sockets accepted from it inherit both. Empty, with errno set, if there is none to have.
Fd open_socket(const Endpoint& endpoint);

Endpoint peer_of(int fd);
// A connected socket's two ends, as Redis's CLIENT LIST writes them.
std::string peer_name(int fd);
std::string local_name(int fd);

std::string host_name();

struct ListenOptions {
  bool shared = false;  // Other processes of this user may listen there too.
  int permissions = 0;  // Of a Unix socket's file. With 0 they follow the umask.
};

// Opens a listening socket. Throws Error.
Fd listen_on(const Address& address, ListenOptions options);

// Whether the other side has shut its end, whatever is still unread.
bool has_peer_hung_up(int fd);

}  // namespace heatsink::net
