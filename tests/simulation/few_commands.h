#pragma once

#include "heatsink/proxy/commands/blocking.h"
#include "heatsink/proxy/commands/transaction.h"
#include "heatsink/proxy/commands/transactions.h"
#include "support/parsed_command.h"

namespace heatsink::simulation {

// In place of Dispatcher, which asks real servers: the real transactions and blocking commands, and
// an AUTH that believes everyone.
class FewCommands final : public proxy::Commands {
 public:
  explicit FewCommands(proxy::Transactions& transactions) : transactions_(transactions) {}

  void run(proxy::Client& client, const resp::Request& request) override {
    const command::Call call(*testing::catalog().find(request.args), request);
    const std::string_view name = call.spec().name;
    client.set_last_command(&call.spec());
    if (name == "multi") return proxy::Transactions::multi(client, call);
    if (name == "exec") return transactions_.exec(client, call);
    if (client.features().find<proxy::Transaction>() != nullptr)
      return transactions_.enqueue(client, call, nullptr);
    if (name != "auth" && !call.blocks()) return client.serve_data(call);
    if (!client.replies().empty()) {
      client.hold();
      return client.defer(std::bind_front(&FewCommands::run, this));
    }
    client.hold_after_command();
    if (call.blocks()) return proxy::serve_blocking(client, call);
    client.change_lane(client.lane().with_login(resp::Login::of(request.args[1], request.args[2])));
    client.answer(resp::kOk);
  }

 private:
  proxy::Transactions& transactions_;
};

}  // namespace heatsink::simulation
