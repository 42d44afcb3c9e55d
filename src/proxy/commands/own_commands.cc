// Every command that heatsink carries out itself. To add one, write its handler in this folder and
// give it a row here, and a trial in rights.cc.

#include "heatsink/proxy/commands/own_commands.h"

#include <glog/logging.h>

#include "heatsink/command/call.h"
#include "heatsink/hot/hot_cache.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/commands/blocking.h"
#include "heatsink/proxy/commands/client_commands.h"
#include "heatsink/proxy/commands/client_list.h"
#include "heatsink/proxy/commands/connection_commands.h"
#include "heatsink/proxy/commands/hotkeys_commands.h"
#include "heatsink/proxy/commands/monitor.h"
#include "heatsink/proxy/commands/presentation.h"
#include "heatsink/proxy/commands/replica_wait.h"
#include "heatsink/proxy/commands/subscriptions.h"
#include "heatsink/proxy/commands/tracking_commands.h"
#include "heatsink/proxy/commands/watch.h"
#include "heatsink/resp/writer.h"

namespace heatsink::proxy {
namespace {

// The handler, with references to these parts as its first arguments.
template <typename Handler, typename... Parts>
auto with(Handler handler, Parts&... parts) {
  return std::bind_front(handler, std::ref(parts)...);
}

void say_ok(Client& /*client*/, const command::Call& /*call*/, resp::Writer& out) {
  out.append(resp::kOk);
}

}  // namespace

OwnCommands make_own_commands(const CommandServices& services) {
  using enum OwnCommand::Flag;
  constexpr uint8_t kAnyTime = kBeforeAuth | kWhileSubscribed | kNeverQueued;
  routing::Topology& topology = services.topology;
  const Clients& clients = services.clients;
  hot::HotCache& cache = services.data.cache();
  Transactions& transactions = services.transactions;

  const OwnCommand subscription = alone(with(change_subscriptions, topology), kWhileSubscribed);
  const OwnCommand past_script = alone(with(reach_past_script, topology));
  const OwnCommand replica_wait = alone(with(wait_for_replicas, topology, services.data));
  const OwnCommand read_mode{.write = with(set_read_mode, services.facts),
                             .needs = BackendFacts::kReadWrite};
  const OwnCommand http{.run = refuse_http, .flags = kAnyTime, .arity = -1};
  const auto moves_to_private_links = [](const Client& client, const command::Call& /*call*/) {
    return client.links() == nullptr;
  };
  const auto may_be_redirected = [&topology](const Client& /*client*/,
                                             const command::Call& /*call*/) {
    return topology.traits().redirects;
  };

  OwnCommands all{
      // Another lane means another connection, which could overtake the client's earlier requests.
      {"hello",
       {.run = with(hello, services.config, services.logins, services.facts),
        .drains_before = always,
        .flags = kBeforeAuth}},
      {"select",
       {.run = with(select_database, services.facts), .drains_before = selects_another_database}},
      {"reset", alone(reset, kAnyTime)},
      {"auth", {.run = with(auth, services.logins), .drains_before = always, .flags = kBeforeAuth}},
      {"quit", {.run = quit, .flags = kAnyTime}},
      {"ping",
       {.run = with(ping, topology),
        .write = write_pong,
        .flags = kWhileSubscribed | kChangesNothing}},
      {"echo", {.write = echo, .flags = kChangesNothing}},

      {"multi", {.run = Transactions::multi, .flags = kCannotNest}},
      {"exec",
       {.run = with(&Transactions::exec, transactions),
        .drains_before = with(&Transactions::runs_alone, transactions),
        .holds_after = with(&Transactions::runs_alone, transactions),
        .flags = kNeverQueued}},
      {"discard", {.run = with(&Transactions::discard, transactions), .flags = kNeverQueued}},
      {"watch",
       {.run = with(watch, topology),
        .drains_before = moves_to_private_links,
        .holds_after = may_be_redirected,
        .flags = kCannotNest}},
      {"unwatch", {.run = with(unwatch, topology), .write = say_ok, .flags = kChangesNothing}},

      {"subscribe", subscription},
      {"unsubscribe", subscription},
      {"psubscribe", subscription},
      {"punsubscribe", subscription},
      {"ssubscribe", subscription},
      {"sunsubscribe", subscription},
      {"monitor", alone(with(start_monitor, topology))},
      {"sync", alone(with(start_monitor, topology))},

      {"wait", replica_wait},
      {"waitaof", replica_wait},
      {"script|kill", past_script},
      {"function|kill", past_script},
      {"function|stats", past_script},

      {"client|id", {.write = client_id}},
      {"client|getname", {.write = client_getname}},
      {"client|setname", {.write = client_setname}},
      {"client|setinfo", {.write = client_setinfo, .arity = 4}},
      {"client|reply", {.run = client_reply}},
      {"client|no-evict", {.write = client_hint}},
      {"client|no-touch", {.write = client_no_touch, .drains_before = always}},
      {"client|capa", {.write = say_ok}},
      {"client|info", {.write = client_info}},
      {"client|list", {.write = with(client_list, clients), .flags = kWalksAll}},
      // The client's earlier commands, such as a push that the victim waits for, come first.
      {"client|kill",
       {.write = with(client_kill, clients), .drains_before = always, .flags = kWalksAll}},
      {"client|unblock", alone(with(client_unblock, clients))},
      {"client|tracking", alone(with(client_tracking, topology, clients, cache))},
      {"client|caching", {.run = client_caching}},
      {"client|getredir", {.write = client_getredir}},
      {"client|trackinginfo", {.write = client_trackinginfo}},

      {"hotkeys|get",
       {.write = with(hotkeys_get, cache, services.loop), .flags = kWalksAll, .arity = 2}},
      {"hotkeys|evict", {.write = with(hotkeys_evict, cache, services.fleet), .arity = 3}},

      {"cluster", {.write = deny_cluster}},
      {"asking", {.write = deny_cluster}},
      {"readonly", read_mode},
      {"readwrite", read_mode},
      {"host:", http},
      {"post", http},
  };
  if (services.config.present_as == config::PresentAs::kCluster) {
    all["cluster"] = {.write = with(answer_as_cluster, services.config)};
    all["asking"] = all["readonly"] = all["readwrite"] = {.write = say_ok};
  }
  // A sentinel often has no password where its master has one, and this tells only our own address.
  if (services.config.present_as == config::PresentAs::kSentinel)
    all["sentinel"] = {
        .write = with(answer_as_sentinel, services.config), .flags = kBeforeAuth, .arity = -2};
  for (const auto& [name, own] : all) CHECK(Rights::knows(name)) << name << " is not in rights.cc";
  return all;
}

}  // namespace heatsink::proxy
