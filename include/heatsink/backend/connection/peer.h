#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/observer.h"
#include "heatsink/backend/connection/target.h"
#include "heatsink/backend/fence/fence_secret.h"
#include "heatsink/base/time.h"
#include "heatsink/net/loop.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/lane.h"

namespace heatsink::backend {

class Connection;

// What a connection is for. It decides what the connection's failure says about the server.
enum class Role : uint8_t {
  kShared,   // It carries the requests of all clients on one lane.
  kPrivate,  // It is lent to one client.
  kControl,  // It carries heatsink's own questions.
  kInbox,    // It receives invalidations, and other instances' messages.
  kProbe,    // It tries the server afresh, and its failure says nothing of the others.
  // It carries the health check. Its failure marks the server down, and that is all: it is in no
  // counter, and its being open or closed is no evidence about a restart.
  kHealth,
};

// What the connections to one server know about it together: its settings, its health, and which
// process it is. Server adds the connections themselves.
class Peer {
 public:
  Peer(net::Loop& loop, Target target, Observer& observer);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  net::Loop& loop() const { return loop_; }
  Observer& observer() const { return observer_; }
  const Target& target() const { return target_; }
  Duration timeout() const { return target_.timeout; }
  // Its name and, if that isn't its address, the address too.
  std::string description() const;

  bool is_down() const {
    return status_.state == report::BackendState::kDown || !target_.obstacle.empty();
  }
  // Whether a script has kept it from answering for a noticeable time.
  bool is_stuck_in_script() const {
    return scripts_out_ > 0 && loop_.now() - script_progress_ > Millis(20);
  }
  // Whether its address has come to lead to another process, as after a failover behind a DNS name
  // or a virtual IP. Its open connections are then to the wrong one, and it must be replaced.
  bool has_moved() const { return moved_; }
  // The command that heatsink's own user fences with: PING, until a handshake has shown that ECHO
  // is allowed.
  EchoBy echo_by() const { return allows_echo_ == true ? EchoBy::kEcho : EchoBy::kPing; }

  // The shortest round trip on any connection to the server. Zero until one has been measured.
  Duration round_trip() const {
    return round_trip_ == Duration::max() ? Duration::zero() : round_trip_;
  }

  // The rest is called by the server's connections.
  report::BackendStatus& status() { return status_; }
  bool must_try_echo() const { return target_.holds_data && !allows_echo_; }
  void set_allows_echo(bool allows) { allows_echo_ = allows; }
  void count_open(Role role, int change) {
    open_connections_ += change;
    if (role == Role::kInbox) open_inboxes_ += change;
  }
  void count_scripts(int change) {
    if (scripts_out_ == 0 || change < 0) script_progress_ = loop_.now();
    scripts_out_ += change;
  }
  // Whether this turn of the loop has time to end another private connection.
  bool may_end_one_more();
  virtual void on_working();
  void on_failure(Role role, const Failure& failure);
  // An open connection has ended. It is `in_doubt` if a restart of the server could have ended it
  // without the other connections showing that.
  void on_closed(Role role, const resp::Lane& lane, bool in_doubt);
  void note_round_trip(Duration time) { round_trip_ = std::min(round_trip_, time); }
  virtual void on_error(std::string_view /*error*/) {}
  // The connection has had an error that a replica would give.
  virtual void on_replica_error(Connection& /*connection*/) {}
  // The server has closed a connection of this login, or has refused to open one.
  virtual void on_login_cut(const std::shared_ptr<const resp::Login>& /*login*/) {}
  virtual void on_login_refused(const std::shared_ptr<const resp::Login>& /*login*/,
                                Role /*role*/) {}
  // For a login that is refused: the same user with a newer password, if that may be used instead.
  virtual std::shared_ptr<const resp::Login> stand_in_for(
      const std::shared_ptr<const resp::Login>& /*login*/) {
    return nullptr;
  }

  // A connection holds a Tie from when it has asked for the run_id until it closes. That keeps two
  // connections that are in their handshakes together from settling on different processes.
  using Tie = std::shared_ptr<const bool>;
  Tie tie() const { return ties_; }
  // Returns false if the other connections are to another process.
  bool adopt_run_id(const std::string& run_id, const Tie& own);
  // For a connection that has reached another process, and has `dialed` so many times. An address
  // may lead to several servers in turn, so it has moved only if it keeps leading elsewhere, for
  // all connections.
  bool keeps_leading_elsewhere(int dialed) const;
  virtual void on_address_moved();

 protected:
  void mark_up();
  // Tells the observer that the server may have lost data.
  void report_disconnection();

  net::Loop& loop_;
  Target target_;
  Observer& observer_;
  report::BackendStatus status_;  // Without the figures that each connection counts for itself.
  int open_connections_ = 0;
  bool in_touch_ = false;  // It has answered, and some connection has been open ever since.
  Duration round_trip_ = Duration::max();
  std::string run_id_;
  Tie ties_ = std::make_shared<bool>();
  // Connections that have reached another process, since one last reached run_id_.
  int strays_ = 0;

 private:
  int open_inboxes_ = 0;
  bool moved_ = false;
  std::optional<bool> allows_echo_;
  int scripts_out_ = 0;
  Time script_progress_;
  Time last_ending_turn_;
  int ended_in_turn_ = 0;
};

}  // namespace heatsink::backend
