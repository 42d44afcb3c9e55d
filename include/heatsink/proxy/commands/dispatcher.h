#pragma once

#include <string>

#include "heatsink/base/time.h"
#include "heatsink/command/catalog.h"
#include "heatsink/command/spec.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/commands/own_command.h"
#include "heatsink/proxy/commands/own_commands.h"
#include "heatsink/proxy/commands/threaded_commands.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/request.h"

namespace heatsink::proxy {

// Takes a request that isn't plainly for the data path through these steps, each once: find its
// command, check that the client may run it, queue it if a transaction is open, wait for what its
// row in own_commands.cc says must come first, and run it.
class Dispatcher final : public Commands {
 public:
  Dispatcher(const CommandServices& services, command::Catalog& catalog);

  void greet(Client& client) override { services_.logins.greet(client); }
  void run(Client& client, const resp::Request& request) override;

 private:
  const OwnCommand* own_command(const command::Spec& spec) const;
  void learn_and_check(Client& client, const resp::Request& request,
                       const resp::Reply& description);
  void reject_unknown(Client& client, const resp::Request& request);
  void check(Client& client, const resp::Request& request);
  std::string objection(const Client& client, const command::Spec& spec, const OwnCommand* own,
                        command::Args args) const;
  void pass_quotas(Client& client, const resp::Request& request);
  void learn_facts(Client& client, const resp::Request& request, const OwnCommand& own);
  void queue_or_order(Client& client, const resp::Request& request, const OwnCommand* own);
  void carry_out(Client& client, const resp::Request& request, const OwnCommand& own);

  CommandServices services_;
  command::Catalog& catalog_;
  OwnCommands own_commands_;
  OwnCommand blocking_;  // For Redis's commands that may take any time.
  ThreadedCommands threaded_commands_{services_.clients};
  OwnCommand threaded_;  // For modules' commands that may block their connection for a while.
  Time last_walk_;       // When a command that walks all clients or hot keys last ran.
};

}  // namespace heatsink::proxy
