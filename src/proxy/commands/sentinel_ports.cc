#include "heatsink/proxy/commands/sentinel_ports.h"

#include <set>

#include "heatsink/proxy/commands/client_commands.h"
#include "heatsink/proxy/commands/connection_commands.h"
#include "heatsink/proxy/commands/presentation.h"
#include "heatsink/proxy/commands/subscriptions.h"
#include "heatsink/proxy/commands/transaction.h"

namespace heatsink::proxy {
namespace {

// The version of the sentinel whose replies are imitated. A backend's own version is no business of
// a client that hasn't logged in.
constexpr std::string_view kSentinelVersion = "7.0.0";
constexpr size_t kMostEventNames = 64;

// A subscription to a sentinel's events. The master never moves, so there are none to send.
struct EventSubscriptions final : Feature {
  EventSubscriptions() : Feature(kSeesEveryCommand) {}
  bool is_over() const override { return names.empty(); }

  std::set<std::pair<bool, uint64_t>> names;  // Whether each is a pattern, and its hash.
};

void change_event_subscriptions(Client& client, const command::Call& call, resp::Writer& out) {
  const std::string_view verb = call.spec().name;
  const bool is_pattern = verb.starts_with('p');
  const command::Args given = call.request().args.subspan(1);
  auto& names = client.features().start<EventSubscriptions>().names;
  if (given.empty()) {
    std::erase_if(names, [&](const auto& name) { return name.first == is_pattern; });
    out.push(3).bulk(verb).null().integer(std::ssize(names));
  }
  for (const std::string_view name : given) {
    if (verb.ends_with("unsubscribe")) {
      names.erase({is_pattern, hash_bytes(name, 0)});
    } else if (names.size() < kMostEventNames) {
      names.emplace(is_pattern, hash_bytes(name, 0));
    }
    out.push(3).bulk(verb).bulk(name).integer(std::ssize(names));
  }
}

void write_sentinels_hello(Client& client, command::Args args, resp::Writer& out) {
  const std::optional<int64_t> version = args.size() > 1            ? parse_integer(args[1])
                                         : client.lane().is_resp3() ? 3
                                                                    : 2;
  if (!version || *version < 2 || *version > 3) {
    out.error("NOPROTO unsupported protocol version");
    return;
  }
  for (size_t at = 2; at + 1 < args.size(); at += is_option(args[at], "auth") ? 3 : 2) {
    if (is_option(args[at], "setname")) set_client_name(client, args[at + 1]);
  }
  const resp::Protocol protocol = version == 3 ? resp::Protocol::kResp3 : resp::Protocol::kResp2;
  client.change_lane(client.lane().with_protocol(protocol));
  out.append(resp::Writer(protocol).map(6).view());
  out.bulk("server").bulk("redis").bulk("version").bulk(kSentinelVersion);
  out.bulk("proto").integer(*version).bulk("id").integer(static_cast<int64_t>(client.id()));
  out.bulk("mode").bulk("sentinel").bulk("modules").array(0);
}

// A subscription to anything but a sentinel's events is meant for the master, and would stay
// silent.
bool is_greeting_for_sentinel(command::Args args) {
  const auto is = [&](size_t at, std::string_view word) {
    return at < args.size() && is_option(args[at], word);
  };
  if (is(0, "hello"))
    return std::ranges::none_of(args, [](std::string_view arg) { return is_option(arg, "auth"); });
  if (is(0, "subscribe") || is(0, "psubscribe")) {
    return std::ranges::all_of(args.subspan(1), [&](std::string_view name) {
      return name.starts_with('+') || name.starts_with('-') || (name == "*" && is(0, "psubscribe"));
    });
  }
  return is(0, "ping") ||
         (is(0, "client") && (is(1, "setname") || is(1, "setinfo") || is(1, "id")));
}

}  // namespace

void SentinelPort::greet(Client& client) {
  client.features().start<AtSidePort>();
  client.wake(Client::kTopology);
}

void SentinelPort::run(Client& client, const resp::Request& request) {
  const command::Spec* spec = catalog_.find(request.args);
  client.set_last_command(spec);
  client.replies().count_call(spec);
  if (spec == nullptr) return client.answer(catalog_.unknown_error(request.args));
  if (!spec->accepts(request.args.size())) return client.answer(command::arity_error(*spec));
  const command::Call call(*spec, request);
  if (spec->name == "quit") return quit(client, call);
  if (spec->name == "reset") return reset(client, call);
  if (spec->name == "post" || spec->name == "host:") return refuse_http(client, call);
  resp::Writer out(client.lane().protocol());
  answer(client, call, out);
  client.answer(out.view());
}

void SentinelPort::answer(Client& client, const command::Call& call, resp::Writer& out) const {
  using Write = void (*)(Client&, const command::Call&, resp::Writer&);
  static const std::map<std::string_view, Write> as_on_any_server{
      {"ping", write_pong},
      {"client|id", client_id},
      {"client|getname", client_getname},
      {"client|setname", client_setname},
      {"client|setinfo", client_setinfo}};
  const std::string_view name = call.spec().name;
  const command::Args args = call.request().args;
  if (name == "ping" && !client.lane().is_resp3() &&
      client.features().find<EventSubscriptions>() != nullptr) {
    out.array(2).bulk("pong").bulk(args.size() > 1 ? args[1] : "");
  } else if (const auto known = as_on_any_server.find(name); known != as_on_any_server.end()) {
    known->second(client, call, out);
  } else if (name == "sentinel") {
    answer_as_sentinel(config_, client, call, out);
  } else if (name.ends_with("subscribe")) {
    change_event_subscriptions(client, call, out);
  } else if (name == "hello") {
    write_sentinels_hello(client, args, out);
  } else if (name == "info") {
    out.text(info(client));
  } else if (name == "role") {
    out.array(2).bulk("sentinel").array(1).bulk(config_.announce_name);
  } else if (name == "auth" && client.features().find<AtSidePort>() != nullptr) {
    out.append(resp::kOk);  // Many clients give their master's password to its sentinels too.
  } else if (client.features().find<AtSidePort>() != nullptr) {
    out.error(concat({"ERR unknown command '", name, "': this port is a sentinel's"}));
  } else {
    out.error(
        "NOAUTH Authentication required, on a connection that is not subscribed to a sentinel's "
        "events.");
  }
}

std::string SentinelPort::info(const Client& client) const {
  return concat(
      {"# Server\r\nredis_version:", kSentinelVersion, "\r\nredis_mode:sentinel\r\n\r\n",
       "# Sentinel\r\nsentinel_masters:1\r\nsentinel_tilt:0\r\nmaster0:name=",
       config_.announce_name, ",status=ok,address=", announced_address(config_, client).text,
       ",slaves=", config_.replica_listen.empty() ? "0" : "1",
       ",sentinels=", std::to_string(std::max<size_t>(config_.sentinel_listen.size(), 1)), "\r\n"});
}

void MasterPort::run(Client& client, const resp::Request& request) {
  const bool is_for_sentinel = (client.features().find<EventSubscriptions>() != nullptr &&
                                !is_option(request.args[0], "auth")) ||
                               (client.needs_auth() && is_greeting_for_sentinel(request.args));
  is_for_sentinel ? sentinel_.run(client, request) : server_.run(client, request);
}

void ReplicaPort::greet(Client& client) {
  client.features().start<AtSidePort>();
  server_.greet(client);
}

void ReplicaPort::run(Client& client, const resp::Request& request) {
  static const routing::OwnInfo as_replica = [](std::string& text, bool /*with_section*/) {
    present_info_as_replica(text);
  };
  const bool is_role = request.args.size() == 1 && is_option(request.args[0], "role");
  if ((!is_role && !is_option(request.args[0], "info")) || client.needs_auth() ||
      is_resp2_subscriber(client) || client.features().find<Transaction>() != nullptr ||
      catalog_.find(request.args) == nullptr)
    return server_.run(client, request);

  const command::Spec& spec = *catalog_.find(request.args);
  client.set_last_command(&spec);
  client.replies().count_call(&spec);
  if (!is_role) {
    return routing::info({topology_, client.lane(), {client.links()}}, command::Call(spec, request),
                         as_replica, client.await(request));
  }
  const net::Address master = announced_address(config_, client);
  resp::Writer out;
  out.array(5).bulk("slave").bulk(master.host).integer(master.port).bulk("connected").integer(0);
  client.answer(out.view());
}

}  // namespace heatsink::proxy
