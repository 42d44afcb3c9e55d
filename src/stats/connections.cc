#include "heatsink/stats/connections.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/socket.h>

#include <algorithm>

#include "heatsink/net/proxy_header.h"

namespace heatsink::stats {
namespace {

constexpr size_t kMaxHttpConnections = 256;
constexpr size_t kMaxBufferedInput = size_t{64} << 10;

}  // namespace

// It holds a reference to the buffers, so they outlast evhttp's use of them.
struct Connections::Connection {
  explicit Connection(event_base* base)
      : buffers(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE)) {
    bufferevent_incref(buffers);
    wait_for_input(0);
    evbuffer_add_cb(bufferevent_get_input(buffers), on_first_input, this);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    evbuffer_remove_cb(bufferevent_get_input(buffers), on_first_input, this);
    bufferevent_decref(buffers);
  }

  // evhttp is told of no input until there are this many bytes.
  void wait_for_input(size_t bytes) const {
    bufferevent_setwatermark(buffers, EV_READ, bytes, kMaxBufferedInput);
  }

  static void on_first_input(evbuffer* input, const evbuffer_cb_info* /*change*/, void* self) {
    using enum net::ProxyHeader::Status;
    Connection& connection = *static_cast<Connection*>(self);
    const size_t size = evbuffer_get_length(input);
    const auto header =
        net::ProxyHeader::parse({reinterpret_cast<char*>(evbuffer_pullup(input, -1)), size});
    if (header.status == kIncomplete) return connection.wait_for_input(size + 1);
    evbuffer_remove_cb(input, on_first_input, self);
    evbuffer_drain(input, header.size);
    connection.wait_for_input(0);
    connection.relays_another_host = header.relayed && !header.relayed->source.is_local();
  }

  bufferevent* buffers;
  bool relays_another_host = false;
};

bufferevent* Connections::admit(event_base* base, bool& crowded) {
  forget_closed();
  crowded = open_.size() >= kMaxHttpConnections;
  if (crowded) {
    shutdown(bufferevent_getfd(open_.front()->buffers), SHUT_RDWR);
    open_.pop_front();
  }
  return open_.emplace_back(std::make_shared<Connection>(base))->buffers;
}

void Connections::forget_closed() {
  std::erase_if(open_, [](const auto& connection) {
    bufferevent_event_cb on_event = nullptr;  // Freeing it clears its callbacks.
    bufferevent_getcb(connection->buffers, nullptr, nullptr, &on_event, nullptr);
    return on_event == nullptr;
  });
}

bool Connections::relays_another_host(const bufferevent* buffers) const {
  return std::ranges::any_of(open_, [buffers](const auto& connection) {
    return connection->buffers == buffers && connection->relays_another_host;
  });
}

}  // namespace heatsink::stats
