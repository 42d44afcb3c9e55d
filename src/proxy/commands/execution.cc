#include "heatsink/proxy/commands/execution.h"

#include <climits>

#include "heatsink/base/text.h"
#include "heatsink/proxy/commands/transaction.h"
#include "heatsink/proxy/commands/watch.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/fanout/refusal.h"

namespace heatsink::proxy {
namespace {

class Execution final : public Bundle {
 public:
  Execution(routing::Topology& topology, Client& client, std::unique_ptr<Transaction> transaction,
            bool may_split)
      : topology_(topology),
        client_(client),
        transaction_(std::move(transaction)),
        may_split_(may_split) {
    requests_.reserve(transaction_->steps.size());
    calls.reserve(transaction_->steps.size());
    for (const Transaction::Step& step : transaction_->steps)
      calls.emplace_back(*step.spec, requests_.emplace_back(step.request.get()));
    replies.resize(calls.size());
  }

 private:
  const Watch* watch() const { return client_.features().find<Watch>(); }

  std::string_view refusal() const override {
    if (watch() == nullptr || !watch()->is_lost()) return {};
    return client_.lane().is_resp3() ? "_\r\n" : "*-1\r\n";
  }

  // Commands that could run anywhere go where the watch is, or else where the first key is.
  std::optional<routing::Place> home() const {
    if (watch() != nullptr) return watch()->place();
    const int db = client_.lane().db();
    bool has_keyless_script = false;
    for (const command::Call& call : calls) {
      if (call.key_count() > 0) return topology_.place_of(call.key(0), db);
      has_keyless_script |= call.spec().keys.kind == command::KeySpec::Kind::kCounted;
    }
    return has_keyless_script ? std::optional<routing::Place>(topology_.home_of(db)) : std::nullopt;
  }

  routing::ShardId shard() const override {
    const std::optional<routing::Place> place = home();
    return (place ? topology_.shard_at(*place) : topology_.first_healthy()).id();
  }

  std::string_view pack(Backends& backends) override {
    if (!refusal().empty()) return refusal();
    const resp::Lane& lane = client_.lane();
    batch.emplace(watch() != nullptr ? home() : std::nullopt, topology_.echo_by(lane));
    if (const std::optional<routing::Place> place = home()) batch->home(*place);
    for (size_t i = 0; i < calls.size(); ++i) {
      const Transaction::Step& step = transaction_->steps[i];
      if (step.own != nullptr) continue;
      // A reload may have changed the shards since the command was queued.
      if (step.is_select() ? !topology_.is_one_server()
                           : !routing::refusal(topology_, calls[i], lane.db()).empty())
        return routing::Batch::kSpansShards;
      backends.send(calls[i], lane, {client_.links(), &*batch},
                    [&kept = replies[i]](const resp::Reply& reply) { kept = reply.keep(); });
    }
    if (!batch->objection(may_split_).empty()) return batch->objection(may_split_);
    client_.features().take<Watch>();  // EXEC ends it.
    is_sent_ = true;
    return {};
  }

  // Runs heatsink's own commands, and puts their replies among Redis's.
  SharedBytes conclude(const resp::Reply& outcome) override {
    if (!is_sent_) drop_watch(topology_, client_, client_.replies().hold_all());
    if (!routing::Batch::has_run(outcome)) {
      if (outcome.withheld) follow_selects(true);
      return outcome.keep();
    }
    resp::Writer out(client_.lane().protocol());
    out.array(calls.size());
    for (size_t i = 0; i < calls.size(); ++i) {
      const OwnCommand* own = transaction_->steps[i].own;
      own != nullptr ? own->write(client_, calls[i], out) : void(out.append(replies[i].view()));
    }
    follow_selects(false);
    return out.share();
  }

  // The client and its connection must end up in one database, even if the reply that would say
  // which was withheld. Then each SELECT is taken to have worked, and the connection checks the
  // last.
  void follow_selects(bool reply_was_withheld) {
    std::optional<int> selected;
    for (size_t i = 0; i < calls.size(); ++i) {
      if (!transaction_->steps[i].is_select()) continue;
      const int64_t db = parse_integer(requests_[i].args[1]).value_or(-1);
      if (reply_was_withheld ? db >= 0 && db <= INT_MAX : replies[i].view() == resp::kOk)
        selected = static_cast<int>(db);
    }
    if (selected) client_.change_lane(client_.lane().with_db(*selected));
  }

  routing::Topology& topology_;
  Client& client_;
  std::unique_ptr<Transaction> transaction_;
  PoolVector<resp::Request> requests_;
  bool may_split_;
  bool is_sent_ = false;
};

}  // namespace

void execute(routing::Topology& topology, DataPath& data, Client& client, const resp::Request& exec,
             bool may_split) {
  std::unique_ptr<Transaction> transaction = client.features().take<Transaction>();
  if (transaction->needs_private_links) client.use_private_links();
  const size_t bytes = transaction->bytes;
  data.serve(client, command::Call(*client.last_command(), exec),
             std::make_unique<Execution>(topology, client, std::move(transaction), may_split),
             bytes);
}

}  // namespace heatsink::proxy
