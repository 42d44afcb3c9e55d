#pragma once

#include <utility>

#include "heatsink/backend/server.h"

namespace heatsink::backend {

// One client's use of a private connection. Unless it is given back, the connection ends with the
// lease, after what was sent on it has been delivered.
class Lease {
 public:
  Lease() = default;
  Lease(Server& server, resp::Lane lane, Listener& listener) : connection_(&server.lend(lane)) {
    connection_->set_listener(&listener);
  }
  Lease(Lease&& other) noexcept : connection_(std::exchange(other.connection_, nullptr)) {}
  Lease& operator=(Lease other) noexcept {
    std::swap(connection_, other.connection_);
    return *this;
  }
  ~Lease() {
    if (connection_ == nullptr) return;
    connection_->spoil();
    give_back();
  }

  // For a connection that the client has left as it found it.
  void give_back() {
    connection_->set_listener(nullptr);
    connection_->server().take_back(*connection_);
    connection_ = nullptr;
  }

  explicit operator bool() const { return connection_ != nullptr; }
  Connection& operator*() const { return *connection_; }
  Connection* operator->() const { return connection_; }

 private:
  Connection* connection_ = nullptr;
};

}  // namespace heatsink::backend
