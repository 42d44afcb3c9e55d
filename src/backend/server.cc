#include "heatsink/backend/server.h"

#include <glog/logging.h>

#include <algorithm>

namespace heatsink::backend {
namespace {

using report::BackendState;

constexpr size_t kMaxSpare = 256;
constexpr Seconds kSpareLifetime{10};

}  // namespace

Server::Server(net::Loop& loop, Target target, std::function<void()> on_disconnect)
    : loop_(loop),
      target_(std::move(target)),
      description_(target_.name == target_.address.text
                       ? target_.name
                       : target_.name + " (" + target_.address.text + ")"),
      on_disconnect_(std::move(on_disconnect)),
      control_(std::make_unique<Connection>(*this, resp::Lane(), Connection::Role::kControl)) {
  status_.name = target_.name;
  status_.address = target_.address.text;
}

template <typename Visit>
void Server::for_each_connection(Visit visit) const {
  visit(*control_);
  for (const auto& connection : lanes_) visit(*connection);
  for (const auto& [address, connection] : lent_) visit(*connection);
  for (const Returned& returned : spare_) visit(*returned.connection);
  for (const auto& connection : ending_) visit(*connection);
}

Server::~Server() {
  on_disconnect_ = [] {};
  for_each_connection([](Connection& connection) { connection.fail("heatsink is shutting down"); });
}

Connection& Server::lend(resp::Lane lane) {
  const auto spare = std::find_if(spare_.rbegin(), spare_.rend(), [lane](const Returned& returned) {
    return returned.connection->lane() == lane;
  });
  std::unique_ptr<Connection> connection;
  if (spare == spare_.rend()) {
    connection = std::make_unique<Connection>(*this, lane, Connection::Role::kPrivate);
  } else {
    connection = std::move(spare->connection);
    spare_.erase(std::next(spare).base());
  }
  const Connection* address = connection.get();
  return *(lent_[address] = std::move(connection));
}

void Server::take_back(Connection& connection) {
  std::unique_ptr<Connection> owned = std::move(lent_.extract(&connection).mapped());
  if (connection.is_reusable() && spare_.size() < kMaxSpare) {
    spare_.push_back({std::move(owned), loop_.now()});
  } else {
    end(std::move(owned));
  }
}

void Server::end(std::unique_ptr<Connection> connection) {
  connection->hang_up();
  ending_.push_back(std::move(connection));
}

void Server::retire() {
  for (const auto& [address, connection] : lent_) connection->hang_up();
}

void Server::sweep() {
  while (!spare_.empty() && loop_.now() - spare_.front().since > kSpareLifetime) {
    end(std::move(spare_.front().connection));
    spare_.erase(spare_.begin());
  }
  const auto forget_if = [this](const Connection& connection, bool done) {
    if (done) status_.requests += connection.requests();
    return done;
  };
  std::erase_if(lanes_, [&](const auto& lane) { return forget_if(*lane, lane->is_spent()); });
  std::erase_if(ending_,
                [&](const auto& ended) { return forget_if(*ended, ended->in_flight() == 0); });
}

bool Server::is_idle() const {
  size_t in_flight = 0;
  for_each_connection([&](const Connection& connection) { in_flight += connection.in_flight(); });
  return in_flight == 0 && lent_.empty();
}

void Server::read_status(report::BackendStatus& status) const {
  status = status_;
  status.lent = lent_.size();
  for_each_connection([&status](const Connection& connection) {
    status.connections += connection.is_open() ? 1 : 0;
    status.in_flight += connection.in_flight();
    status.requests += connection.requests();
  });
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
