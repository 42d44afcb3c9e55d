#include "heatsink/proxy/commands/execution.h"

#include <climits>
#include <optional>

#include "heatsink/base/shared_bytes.h"
#include "heatsink/base/text.h"
#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/hot/access.h"
#include "heatsink/proxy/client/reply_queue.h"
#include "heatsink/proxy/commands/watch.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/request.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/fanout/batch.h"
#include "heatsink/routing/fanout/path.h"
#include "heatsink/routing/fanout/refusal.h"

namespace heatsink::proxy {
namespace {

// Commands that could run anywhere go where the first key is.
std::optional<routing::Place> choose_home(const routing::Topology& topology,
                                          std::span<const command::Call> calls, int db) {
  bool has_keyless_script = false;
  for (const command::Call& call : calls) {
    if (call.key_count() > 0) return topology.place_of(call.key(0), db);
    has_keyless_script |= call.spec().keys.kind == command::KeySpec::Kind::kCounted;
  }
  return has_keyless_script ? std::optional<routing::Place>(topology.home_of(db)) : std::nullopt;
}

// The client and its connection must end up in one database, even if the reply that would say which
// was withheld. Then each SELECT is taken to have worked, and the connection checks the last.
void follow_selects(Client& client, const Transaction& transaction, bool reply_was_withheld) {
  std::optional<int> selected;
  for (const Transaction::Step& step : transaction.steps) {
    if (!step.is_select()) continue;
    const int64_t db = parse_integer(step.request.get().args[1]).value_or(-1);
    if (reply_was_withheld ? db >= 0 && db <= INT_MAX : step.reply.view() == resp::kOk)
      selected = static_cast<int>(db);
  }
  if (selected) client.change_lane(client.lane().with_db(*selected));
}

// Runs heatsink's own commands, and puts their replies among Redis's.
SharedBytes finish(Client& client, const Transaction& transaction, const resp::Reply& outcome) {
  if (!routing::Batch::has_run(outcome)) {
    if (outcome.withheld) follow_selects(client, transaction, true);
    return outcome.keep();
  }
  resp::Writer out(client.lane().protocol());
  out.array(transaction.steps.size());
  for (const Transaction::Step& step : transaction.steps) {
    const resp::Request request = step.request.get();
    if (step.own != nullptr) {
      step.own->write(client, command::Call(*step.spec, request), out);
    } else {
      out.append(step.reply.view());
    }
  }
  follow_selects(client, transaction, false);
  return out.share();
}

// Returns an error reply if the transaction can't run.
std::string_view fill_batch(const routing::Topology& topology, DataPath& data, Client& client,
                            const std::shared_ptr<Transaction>& transaction,
                            std::span<const command::Call> calls, hot::Ticket ticket,
                            routing::Batch& batch) {
  for (size_t i = 0; i < calls.size(); ++i) {
    Transaction::Step& step = transaction->steps[i];
    if (step.own != nullptr) continue;
    // A reload may have changed the shards since the command was queued.
    if (step.is_select() ? !topology.is_one_server()
                         : !routing::refusal(topology, calls[i], client.lane().db()).empty())
      return routing::Batch::kSpansShards;
    const auto keep = [transaction, &step](const resp::Reply& reply) { step.reply = reply.keep(); };
    if (!data.serve_queued(client, ticket, calls[i], batch, keep)) return kThrottled;
  }
  return {};
}

}  // namespace

Execution execute(routing::Topology& topology, DataPath& data, Client& client, bool may_split) {
  const auto& steps = client.features().find<Transaction>()->steps;
  PoolVector<resp::Request> requests;
  PoolVector<command::Call> calls;
  requests.reserve(steps.size());
  calls.reserve(steps.size());
  for (const Transaction::Step& step : steps)
    calls.emplace_back(*step.spec, requests.emplace_back(step.request.get()));

  const Watch* watch = client.features().find<Watch>();
  routing::Batch batch(watch != nullptr ? std::optional(watch->place()) : std::nullopt,
                       topology.echo_by(client.lane()));
  const std::optional<routing::Place> home = choose_home(topology, calls, client.lane().db());
  const routing::Shard& shard =
      home ? topology.shard_at(batch.home(*home)) : topology.first_healthy();

  std::string_view error;
  // It owns the bytes behind `calls`, which are still read after `send` has given up.
  std::shared_ptr<Transaction> transaction;
  const auto send = [&](hot::Ticket ticket, auto measured) {
    transaction.reset(client.features().take<Transaction>().release(),
                      std::default_delete<Transaction>(), PoolAllocator<Transaction>());
    if (transaction->needs_private_links) client.use_private_links();
    error = fill_batch(topology, data, client, transaction, calls, ticket, batch);
    if (!batch.objection(may_split).empty()) error = batch.objection(may_split);
    if (!error.empty()) return;

    auto* reply = new EditedReply([&client, transaction](const resp::Reply& outcome) {
      return finish(client, *transaction, outcome);
    });
    measured(client.replies().await(*reply, ticket, transaction->bytes),
             [&](backend::Completion done) {
               batch.send(topology, client.lane(), client.links(), std::move(done));
             });
  };
  const bool was_sent =
      data.serve_transaction(client, *client.last_command(), calls, shard.id(), send);
  return {!was_sent, error};
}

}  // namespace heatsink::proxy
