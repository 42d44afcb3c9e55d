#include "heatsink/proxy/commands/blocking.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "heatsink/backend/completion.h"
#include "heatsink/backend/server/loan.h"
#include "heatsink/base/text.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/proxy/client/private_links.h"
#include "heatsink/resp/encode.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/merges.h"
#include "heatsink/routing/fanout/questions.h"

namespace heatsink::proxy {
namespace {

class Blocking final : public Feature {
 public:
  explicit Blocking(Client& client)
      : Feature(kBlocks), client_(client), links_(client.use_private_links()) {}

  // Sends CLIENT UNBLOCK for whichever of the client's connections are waiting.
  void unblock(std::string_view reason, backend::Completion done) {
    const auto is_waiting = [](const backend::Loan& loan) {
      return loan->in_flight() > 0 && loan->id_on_server() != 0;
    };
    if (std::ranges::none_of(links_.loans(), is_waiting)) return std::move(done).answer({":0\r\n"});
    routing::Gather replies(std::move(done), routing::highest_integers);
    for (backend::Loan& loan : links_.loans()) {
      if (!is_waiting(loan)) continue;
      loan.spoil();  // If the connection were lent again first, this would unblock another client.
      loan.server()
          .control()
          .send(replies.part())
          .append(
              resp::command({"CLIENT", "UNBLOCK", std::to_string(loan->id_on_server()), reason}));
    }
  }

 private:
  bool is_over() const override { return client_.replies().empty(); }

  void on_client_leaving() override {
    if (!is_over())
      client_.has_hung_up() ? links_.hang_up() : links_.wind_down(kLongestStallAtShutdown);
  }

  // The client may be waiting at a shard that no longer has the key, and that won't say so.
  void on_servers_changed(routing::Topology::Change change) override {
    if (change == routing::Topology::Change::kKeysMoved) links_.wind_down();
  }

  // heatsink has ended the wait. As with Redis, the client gets no reply, and the rest of its
  // pipeline never runs.
  void on_link_lost(bool had_requests) override {
    if (!had_requests || !client_.is_leaving() || is_over()) return;
    client_.replies().mute_first();
    client_.quit();
  }

  Client& client_;
  PrivateLinks& links_;
};

}  // namespace

PrivateLinks& begin_blocking(Client& client) {
  client.features().start<Blocking>(client);
  return client.use_private_links();
}

void serve_blocking(Client& client, const command::Call& call) {
  // A client that has left would lose whatever its command popped.
  if (call.blocks() && (client.is_gone() || client.has_left_while_paced())) return client.quit();
  begin_blocking(client);
  client.serve_data(call);
}

void client_unblock(const Clients& clients, Client& client, const command::Call& call) {
  const auto args = call.request().args;
  if (args.size() > 4) {
    return client.answer(
        resp::error(concat({"ERR unknown subcommand or wrong number of arguments for '", args[1],
                            "'. Try CLIENT HELP."})));
  }
  const std::string_view reason = args.size() == 4 ? args[3] : "timeout";
  if (!is_option(reason, "timeout") && !is_option(reason, "error"))
    return client.answer("-ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR\r\n");
  const std::optional<int64_t> id = parse_integer(args[2]);
  if (!id) return client.answer(resp::kNotAnInteger);

  const Client* target = clients.find(*id);
  Blocking* blocking = target != nullptr ? target->features().find<Blocking>() : nullptr;
  if (blocking == nullptr) return client.answer(":0\r\n");
  blocking->unblock(reason, client.await(call.request()));
}

void reach_past_script(const routing::Topology& topology, Client& client,
                       const command::Call& call) {
  routing::send_past_script(topology, client.lane(), call.request(), client.await(call.request()));
}

}  // namespace heatsink::proxy
