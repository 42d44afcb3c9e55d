#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "heatsink/report/overflows.h"
#include "heatsink/resp/login.h"

namespace heatsink::backend {

// Hears from the servers, chiefly of what may have made a cached reply wrong.
class Observer {
 public:
  virtual ~Observer() = default;

  // The key has changed. With no key, any key may have.
  virtual void on_changed(std::optional<std::string_view> /*key*/) {}
  // The keys of a group that ChangeFeed::follow_group() was told of have left their server.
  virtual void on_group_left(size_t /*group*/) {}
  // A connection that carried clients' requests has ended: the server may have lost its data.
  virtual void on_disconnected() {}
  // A server's address leads to another process now. See Peer::has_moved().
  virtual void on_address_moved() {}
  // A server has closed this login's connections and takes no new one, as when a user is deleted.
  virtual void on_login_ended(const std::shared_ptr<const resp::Login>& /*login*/) {}
  virtual bool has_clients_of(const std::shared_ptr<const resp::Login>& /*login*/) const {
    return false;
  }
  virtual void on_recovered() {}
  // This many reads were answered while a connection for writes was stuck, as it is under CLIENT
  // PAUSE WRITE.
  virtual void on_reads_passed_writes(uint64_t /*count*/) {}
  virtual void on_overflow(report::Overflow /*which*/) {}
};

// An observer that ignores everything, for servers that hold no users' data.
inline Observer& no_observer() {
  static Observer deaf;
  return deaf;
}

}  // namespace heatsink::backend
