#pragma once

#include <utility>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/listener.h"
#include "heatsink/backend/server/server.h"
#include "heatsink/resp/lane.h"

namespace heatsink::backend {

// One client's use of a private connection. Unless it is given back, the connection ends with the
// loan, after what was sent on it has been delivered.
class Loan {
 public:
  Loan(Server& server, const resp::Lane& lane, Listener& listener)
      : server_(&server), connection_(&server.lend(lane)) {
    connection_->set_listener(&listener);
  }
  Loan(Loan&& other) noexcept
      : server_(other.server_),
        connection_(std::exchange(other.connection_, nullptr)),
        spoiled_(other.spoiled_) {}
  Loan& operator=(Loan&&) = delete;
  ~Loan() {
    spoil();
    if (connection_ != nullptr) give_back();
  }

  // The connection has state that another client must not meet, so it won't be lent again.
  void spoil() { spoiled_ = true; }
  // Returns the connection for another client to use, unless it is spoiled. The client must have
  // left it as it found it.
  void give_back() {
    connection_->set_listener(nullptr);
    server_->take_back(*std::exchange(connection_, nullptr), !spoiled_);
  }

  Server& server() const { return *server_; }
  Connection& operator*() const { return *connection_; }
  Connection* operator->() const { return connection_; }

 private:
  Server* server_;
  Connection* connection_;
  bool spoiled_ = false;
};

}  // namespace heatsink::backend
