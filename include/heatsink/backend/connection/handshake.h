#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/target.h"
#include "heatsink/net/output_queue.h"
#include "heatsink/resp/lane.h"

namespace heatsink::backend {

// A user may lack the right to PING, but never that to HELLO.
inline std::string_view ping_for(const resp::Lane& lane) { return lane.login() ? "HELLO" : "PING"; }

// The commands that make a connection fit for its lane, and what their replies mean. No request is
// sent until all have succeeded, so none can run as the wrong user or in the wrong database.
class Handshake {
 public:
  enum class Step : uint8_t {
    kAuth,
    kLogin,
    kRole,
    kReadonly,
    kHello,
    kSelect,
    kClientId,
    kIdentify,
    kEcho,
    kPing
  };

  // These four queue commands, which send_due() then writes. open() may find that none is needed.
  void open(const Target& target, const resp::Lane& lane, bool ask_client_id);
  void change_lane(const resp::Lane& from, const resp::Lane& lane);
  void try_echo() { add(Step::kEcho, {"ECHO", ""}); }
  void ping(const resp::Lane& lane) { add(Step::kPing, {ping_for(lane)}); }
  // Redis 8 gives no reply at all to a wrong AUTH while it has other replies to send. So a user's
  // login, and what follows it, waits until nothing is ahead of it. Call this again after each
  // reply.
  void send_due(net::OutputQueue& out, bool requests_are_ahead);

  bool is_done() const { return steps_.empty(); }
  bool is_at(Step step) const { return !is_done() && steps_.front().step == step; }
  // Takes the reply to the oldest unanswered step.
  std::optional<Failure> take(std::string_view reply);

  // What CLIENT ID said; 0 if that isn't known.
  int64_t client_id() const { return client_id_; }

 private:
  void add(Step step, std::initializer_list<std::string_view> args);

  struct Command {
    Step step;
    std::string unsent;  // Empty once it has been written.
  };

  std::vector<Command> steps_;
  int64_t client_id_ = 0;
};

// Whether this is what Redis says, unasked, just before it closes a connection that it won't serve.
inline bool is_turning_away(std::string_view message) {
  return message.starts_with("-ERR max number of clients") || message.starts_with("-DENIED ");
}

}  // namespace heatsink::backend
