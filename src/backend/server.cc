#include "heatsink/backend/server.h"

#include <glog/logging.h>

#include <algorithm>

namespace heatsink::backend {

using report::BackendState;

Server::Server(net::Loop& loop, Target target, std::function<void()> on_disconnect)
    : loop_(loop),
      target_(std::move(target)),
      description_(target_.name == target_.address.text
                       ? target_.name
                       : target_.name + " (" + target_.address.text + ")"),
      on_disconnect_(std::move(on_disconnect)),
      control_(*this, {}) {
  status_.name = target_.name;
  status_.address = target_.address.text;
}

Server::~Server() {
  on_disconnect_ = [] {};
  const std::string reason = "heatsink is shutting down";
  control_.fail(reason);
  for (const auto& connection : lanes_) connection->fail(reason);
}

void Server::sweep() {
  std::erase_if(lanes_, [this](const auto& connection) {
    if (!connection->is_spent()) return false;
    status_.requests += connection->requests();
    return true;
  });
}

bool Server::is_idle() const {
  return control_.in_flight() == 0 &&
         std::ranges::all_of(lanes_, [](const auto& lane) { return lane->in_flight() == 0; });
}

void Server::read_status(report::BackendStatus& status) const {
  status = status_;
  const auto add = [&status](const Connection& connection) {
    status.connections += connection.is_open() ? 1 : 0;
    status.in_flight += connection.in_flight();
    status.requests += connection.requests();
  };
  add(control_);
  for (const auto& connection : lanes_) add(*connection);
  if (status.state == BackendState::kUp && status.connections == 0) {
    status.state = BackendState::kIdle;
  }
}

void Server::on_working() {
  LOG_IF(INFO, status_.state == BackendState::kDown) << "backend " << description_ << " is back";
  status_.state = BackendState::kUp;
}

void Server::on_failure(const std::string& reason) {
  LOG_IF(WARNING, status_.state != BackendState::kDown)
      << "backend " << description_ << " is down: " << reason;
  status_.state = BackendState::kDown;
  status_.last_error = reason;
}

}  // namespace heatsink::backend
