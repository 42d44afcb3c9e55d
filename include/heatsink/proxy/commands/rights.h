#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>

#include "heatsink/base/time.h"
#include "heatsink/command/catalog.h"
#include "heatsink/command/spec.h"
#include "heatsink/config/config.h"
#include "heatsink/net/loop.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/routing/fanout/inquiries.h"

namespace heatsink::proxy {

// Redis never sees a command that heatsink answers itself, and so can't refuse it. So before a
// user's such command runs, a *trial* is sent as that user: a harmless request that needs the same
// right. Only a reply that Redis gives after checking its ACL is a proof, and holds for expire_ms.
class Rights {
 public:
  Rights(net::Loop& loop, const config::Config& config, routing::Inquiries& inquiries)
      : loop_(loop), config_(config), inquiries_(inquiries) {}

  // Whether this command, which heatsink answers itself, has an entry that says what right it
  // needs.
  static bool knows(std::string_view command);
  bool needs_trial(const Client& client, const command::Spec& spec, command::Args args) const;
  // Defers the client's request, and calls `then` with OK or with Redis's refusal. If a SELECT
  // can't be tried, the client is closed instead, lest what follows it run in the wrong database.
  void try_out(Client& client, const command::Spec& spec, command::Args args,
               Client::AfterAnswer then);
  void tick();

 private:
  // The login's number, the command's and, for SELECT, the database's: an ACL can allow just some.
  using Grant = std::tuple<uint64_t, uint32_t, int64_t>;
  static Grant grant_for(const Client& client, const command::Spec& spec, command::Args args);

  net::Loop& loop_;
  const config::Config& config_;
  routing::Inquiries& inquiries_;
  std::map<Grant, Time> granted_until_;
};

}  // namespace heatsink::proxy
