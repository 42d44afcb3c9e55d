#pragma once

#include <functional>
#include <optional>

#include "heatsink/command/call.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/commands/backend_facts.h"
#include "heatsink/resp/writer.h"

namespace heatsink::proxy {

// How heatsink carries out one command whose route is kOwn. own_commands.cc lists them all.
struct OwnCommand {
  using Run = std::function<void(Client&, const command::Call&)>;
  using Write = std::function<void(Client&, const command::Call&, resp::Writer&)>;
  using Condition = std::function<bool(const Client&, const command::Call&)>;

  enum Flag : uint8_t {
    kBeforeAuth = 1,       // It needs no password.
    kWhileSubscribed = 2,  // A RESP2 subscriber may send it.
    kNeverQueued = 4,      // Inside MULTI it runs at once.
    kCannotNest = 8,       // Inside MULTI it is refused as a second MULTI is.
    kChangesNothing = 16,  // The requests behind it need not wait for a transaction that holds it.
    kWalksAll = 32,        // It visits every client or hot key, so only one such runs in a turn.
  };
  bool has(Flag flag) const { return (flags & flag) != 0; }

  // It has `run`, `write` or both. `run` answers, awaits or defers the request. `write` gives the
  // reply at once, and lets the command stand in a transaction; outside one, `run` comes first.
  Run run = {};
  Write write = {};
  // If this is true of the call, the command runs only once the client's earlier requests have been
  // answered.
  Condition drains_before = {};
  // If this is true before the command runs, the client's next request waits for the command's
  // reply.
  Condition holds_after = {};
  // A backend is asked for this before the command runs or is queued.
  std::optional<BackendFacts::Fact> needs = {};
  uint8_t flags = 0;
  int arity = 0;  // Only for a command that Redis 7.0 lacks and no backend need have.
};

inline bool always(const Client& /*client*/, const command::Call& /*call*/) { return true; }

// Makes a command that runs with no other request of its client in flight.
inline OwnCommand alone(OwnCommand::Run run, uint8_t flags = 0) {
  return {.run = std::move(run), .drains_before = always, .holds_after = always, .flags = flags};
}

}  // namespace heatsink::proxy
