#include "heatsink/proxy/blocking.h"

#include "heatsink/proxy/data_path.h"
#include "heatsink/proxy/private_links.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/routing/forward.h"

namespace heatsink::proxy {
namespace {

// WAIT counts only up to the last thing that its own connection replicated. This is replicated, and
// so is behind all the client's writes; it stores nothing, and no pattern subscriber hears it.
// A master with no slot can be sent none.
std::string replication_mark(const routing::Shards& shards, size_t shard) {
  constexpr std::string_view kChannel = "__heatsink__:wait";
  const std::optional<std::string> channel =
      shards.is_cluster() ? shards.name_on(shard, kChannel) : std::string(kChannel);
  return channel ? resp::command({"SPUBLISH", *channel, ""}) : std::string();
}

constexpr std::string_view kWritesInDoubt =
    "-ERR WAIT cannot vouch for this client's writes: a backend connection was lost since the "
    "first of them\r\n";

constexpr std::string_view kKeysWithoutSlot =
    "-TRYAGAIN WAIT cannot vouch for a master that has taken keys and has no slot\r\n";

void start_blocking(Client& client) {
  client.use_private_links();
  client.session().blocked = true;
}

}  // namespace

Outcome serve_blocking(Client& client, const command::Call& call) {
  if (!client.replies().empty()) return Outcome::kAfterReplies;
  if (client.is_gone() && call.blocks()) {
    client.quit();  // What it popped would be lost.
    return Outcome::kTaken;
  }
  start_blocking(client);
  serve_data(client, call);
  client.hold();
  return Outcome::kTaken;
}

Outcome wait_for_replicas(Client& client, const resp::Request& request) {
  if (!client.replies().empty()) return Outcome::kAfterReplies;
  const Context& context = client.context();
  const hot::Ticket first_write = client.history().first_write;
  // A client of Redis itself would have learned this by losing its connection.
  if (first_write <= context.last_break) {
    client.history().told_of_doubt = true;
    return client.answer(kWritesInDoubt);
  }
  const auto fewest_replicas = [&context, first_write](routing::Replies replies) {
    if (first_write <= context.last_break) return SharedBytes::copy_of(kWritesInDoubt);
    std::string_view fewest = replies[1];
    for (size_t i = 1; i < replies.size(); i += 2)
      fewest = std::ranges::min(fewest, replies[i], {}, resp::number_in);
    return SharedBytes::copy_of(fewest);
  };
  const routing::Shards& shards = context.shards;
  std::map<size_t, std::string> marks;
  for (size_t shard = 0; shard < shards.size(); ++shard) {
    if (std::string mark = replication_mark(shards, shard); !mark.empty()) {
      marks[shard] = std::move(mark);
    } else if (shards.has_imported_write(shard)) {
      return client.answer(kKeysWithoutSlot);
    }
  }
  start_blocking(client);
  const routing::Path path = client.path();
  routing::Gather& replies =
      routing::gather(2 * marks.size(), client.await(request), fewest_replicas);
  size_t part = 0;
  for (const auto& [shard, mark] : marks) {
    backend::Waiter& marked = replies.part(part++);
    path.send(shard, shards.is_cluster() ? shards.router().hide_redirect(marked) : marked)
        .append(mark);
    path.send(shard, replies.part(part++)).append(request.bytes);
  }
  client.hold();
  return Outcome::kTaken;
}

Outcome client_unblock(Client& client, const resp::Request& request) {
  const auto args = request.args;
  if (args.size() > 4) {
    return client.answer(
        resp::error(concat({"ERR unknown subcommand or wrong number of arguments for '", args[1],
                            "'. Try CLIENT HELP."})));
  }
  const std::string_view reason = args.size() == 4 ? args[3] : "timeout";
  if (!is_option(reason, "timeout") && !is_option(reason, "error")) {
    return client.answer("-ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR\r\n");
  }
  const std::optional<int64_t> id = parse_integer(args[2]);
  if (!id) return client.answer(resp::kNotAnInteger);
  if (!client.replies().empty()) return Outcome::kAfterReplies;
  Client* target = client.context().find_client(*id);
  if (target == nullptr || !target->session().blocked ||
      !target->session().links->unblock(
          reason, [&]() -> backend::Waiter& { return client.await(request); })) {
    return client.answer(":0\r\n");
  }
  client.hold();
  return Outcome::kTaken;
}

Outcome send_past_script(Client& client, const resp::Request& request) {
  if (!client.replies().empty()) return Outcome::kAfterReplies;
  routing::send_past_script(client.context().shards, client.session().lane.protocol, request,
                            client.await(request));
  client.hold();
  return Outcome::kTaken;
}

}  // namespace heatsink::proxy
