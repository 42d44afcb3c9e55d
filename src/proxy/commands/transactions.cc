#include "heatsink/proxy/commands/transactions.h"

#include <string>

#include "heatsink/base/text.h"
#include "heatsink/proxy/commands/execution.h"
#include "heatsink/proxy/commands/transaction.h"
#include "heatsink/proxy/commands/watch.h"
#include "heatsink/report/overflows.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/owned_request.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/fanout/refusal.h"

namespace heatsink::proxy {
namespace {

constexpr size_t kMaxTransactionBytes = size_t{1} << 30;

std::string discarded_because(std::string_view reason) {
  return resp::error(concat({"EXECABORT Transaction discarded because of: ", reason}));
}

}  // namespace

void Transactions::multi(Client& client, const command::Call& /*call*/) {
  client.features().start<Transaction>();
  client.answer(resp::kOk);
}

void Transactions::enqueue(Client& client, const command::Call& call, const OwnCommand* own) {
  const command::Spec& spec = call.spec();
  if (spec.has(command::kNotInMulti) || (own != nullptr && own->has(OwnCommand::kCannotNest)))
    return refuse_nesting(client, call);
  const std::string_view error = refusal(client, call, own);
  if (!error.empty()) return reject(client, &spec, error);

  Transaction& transaction = *client.features().find<Transaction>();
  if (!transaction.doomed) {
    const resp::Request& request = call.request();
    Transaction::Step& step =
        transaction.steps.emplace_back(Transaction::Step{&spec, own, resp::OwnedRequest(request)});
    if (step.is_select()) {
      step.own = nullptr;
      transaction.selected.insert(static_cast<int>(parse_integer(request.args[1]).value_or(-1)));
    }
    transaction.bytes += request.bytes.size() + request.args.size_bytes() + sizeof step;
    transaction.publishes |= spec.route == command::Route::kPublish;
    transaction.needs_private_links |= step.is_select() || spec.has(command::kAdmin);
    transaction.changes_client |= own != nullptr && !own->has(OwnCommand::kChangesNothing);
  }
  client.answer("+QUEUED\r\n");
}

// Why the call can't be part of the transaction: an error reply, or nothing.
std::string_view Transactions::refusal(const Client& client, const command::Call& call,
                                       const OwnCommand* own) {
  if (client.features().find<Transaction>()->bytes + call.request().bytes.size() >
      kMaxTransactionBytes) {
    ++counters_.overflows[report::Overflow::kTransaction];
    return "-ERR a transaction may hold 1 GiB of commands at most\r\n";
  }
  if (own == nullptr) return routing::refusal(topology_, call, client.lane().db());
  if (own->write) return {};
  if (call.spec().name != "select") {
    return "-ERR heatsink cannot run this command inside a transaction: send it before MULTI or "
           "after EXEC\r\n";
  }
  return topology_.is_one_server()
             ? ""
             : "-ERR with several shards, SELECT must come before MULTI or after EXEC\r\n";
}

// Servers differ in their words for this, and in whether it makes EXEC fail.
void Transactions::refuse_nesting(Client& client, const command::Call& call) {
  facts_.with(BackendFacts::kNestedMulti, client, call.request(),
              [&spec = call.spec()](Client& asker, const resp::Request& /*request*/,
                                    const resp::Reply& sample) {
                const bool dooms =
                    spec.has(command::kNotInMulti) || sample.bytes.starts_with("-ERR Command ");
                asker.features().find<Transaction>()->doomed |= dooms;
                if (sample.bytes.starts_with("-ERR Command 'multi'")) {
                  asker.answer(resp::error(
                      concat({"ERR Command '", spec.name, "' not allowed inside a transaction"})));
                } else if (dooms) {
                  asker.answer("-ERR Command not allowed inside a transaction\r\n");
                } else {
                  asker.answer(spec.name == "multi" ? "-ERR MULTI calls can not be nested\r\n"
                                                    : "-ERR WATCH inside MULTI is not allowed\r\n");
                }
              });
}

void Transactions::reject(Client& client, const command::Spec* spec, std::string_view error) {
  if (spec != nullptr && spec->name == "exec") {
    client.features().take<Transaction>();
    std::string_view reason = resp::first_line(error);
    if (reason.starts_with("ERR ")) reason.remove_prefix(4);
    return end_watch(topology_, client, discarded_because(reason));
  }
  if (auto* transaction = client.features().find<Transaction>()) transaction->doomed = true;
  client.answer(error);
}

// A WATCH that is still out may yet fail, a message may leave by another shard than the client's
// other messages on its channel, and a request that is redirected may be overtaken.
bool Transactions::runs_alone(const Client& client, const command::Call& /*call*/) const {
  const Transaction* transaction = client.features().find<Transaction>();
  return transaction != nullptr &&
         (transaction->needs_private_links || transaction->changes_client ||
          client.features().find<Watch>() != nullptr || topology_.traits().redirects ||
          (transaction->publishes && topology_.shards().size() > 1));
}

void Transactions::exec(Client& client, const command::Call& call) {
  if (client.features().find<Transaction>() == nullptr)
    return client.answer("-ERR EXEC without MULTI\r\n");
  if (config_.backend_user.empty()) return run(client, call.request());
  // If an ACL refused MULTI alone, the commands behind it would run outside the transaction.
  facts_.with(BackendFacts::kEmptyExec, client, call.request(),
              [this](Client& asker, const resp::Request& again, const resp::Reply& trial) {
                if (!resp::is_error(trial.bytes)) return run(asker, again);
                asker.features().take<Transaction>();
                end_watch(topology_, asker,
                          discarded_because(concat({"the backend refused a trial MULTI and EXEC: ",
                                                    resp::first_line(trial.bytes)})));
              });
}

void Transactions::run(Client& client, const resp::Request& exec) {
  const Watch* watch = client.features().find<Watch>();
  if (!client.features().find<Transaction>()->doomed && (watch == nullptr || !watch->refused))
    return execute(topology_, data_, client, exec,
                   config_.cross_shard_multi == config::CrossShardMulti::kSplit);
  client.features().take<Transaction>();
  end_watch(topology_, client, "-EXECABORT Transaction discarded because of previous errors.\r\n");
}

void Transactions::discard(Client& client, const command::Call& /*call*/) {
  if (!client.features().take<Transaction>())
    return client.answer("-ERR DISCARD without MULTI\r\n");
  end_watch(topology_, client, resp::kOk);
}

}  // namespace heatsink::proxy
