#include "heatsink/proxy/commands/connection_commands.h"

#include <glog/logging.h>

#include <memory>
#include <optional>
#include <string_view>

#include "heatsink/backend/server/server.h"
#include "heatsink/base/text.h"
#include "heatsink/command/catalog.h"
#include "heatsink/proxy/commands/client_commands.h"
#include "heatsink/proxy/commands/presentation.h"
#include "heatsink/proxy/commands/subscriptions.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/request.h"

namespace heatsink::proxy {
namespace {

void write_modules(std::string_view modules, resp::Writer& out) {
  out.array(resp::number_in(modules));
  for (std::string_view rest = resp::elements_of(modules); !rest.empty();) {
    const std::string_view module = resp::take_value(rest);
    out.map(resp::number_in(module) / 2).append(resp::elements_of(module));
  }
}

// A backend's own reply, which is in RESP2, with what is particular to this client put in.
void write_hello(const config::Config& config, Client& client, std::string_view backend_hello,
                 resp::Writer& out) {
  out.map(resp::number_in(backend_hello) / 2);
  for (std::string_view rest = resp::elements_of(backend_hello); !rest.empty();) {
    const std::string_view name = resp::text_in(resp::take_value(rest));
    const std::string_view value = resp::take_value(rest);
    out.bulk(name);
    if (name == "proto") {
      out.integer(client.lane().is_resp3() ? 3 : 2);
    } else if (name == "id") {
      out.integer(static_cast<int64_t>(client.id()));
    } else if (name == "mode" && resp::text_in(value) != "sentinel") {
      out.bulk(config.present_as == config::PresentAs::kCluster ? "cluster" : "standalone");
    } else if (name == "role" && client.features().find<AtSidePort>() != nullptr) {
      out.bulk("replica");
    } else if (name == "modules" && value.front() == '*') {
      write_modules(value, out);
    } else {
      out.append(value);
    }
  }
}

void change_lane(Client& client, const resp::Lane& lane) {
  if (lane != client.lane()) client.change_lane(lane);
}

// One HELLO, which may have to wait for a backend more than once.
struct Greeting {
  const config::Config& config;
  Logins& logins;
  BackendFacts& facts;
  resp::Protocol protocol;

  // Applies the options from position `at` on, and then answers.
  void go_on(Client& client, const resp::Request& request, size_t at) const {
    const command::Args args = request.args;
    for (; at < args.size(); at += 2) {
      if (is_option(args[at], "auth") && at + 2 < args.size()) {
        return logins.log_in(
            client, request, args[at + 1], args[at + 2],
            [*this, at](Client& asker, const resp::Request& again, const resp::Reply& verdict) {
              verdict.bytes == resp::kOk ? go_on(asker, again, at + 3) : asker.answer(verdict);
            });
      }
      if (!is_option(args[at], "setname") || at + 1 == args.size())
        return client.answer(
            resp::error(concat({"ERR Syntax error in HELLO option '", up_to_nul(args[at]), "'"})));
      const std::string_view error = set_client_name(client, args[at + 1]);
      if (!error.empty()) return client.answer(error);
    }
    if (client.needs_auth()) {
      return client.answer(
          "-NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
          "AUTH <user> <pass> option can be used to authenticate the client and select the RESP "
          "protocol version at the same time\r\n");
    }
    facts.with(BackendFacts::kHello, client, request,
               [*this](Client& asker, const resp::Request& /*request*/, const resp::Reply& reply) {
                 answer(asker, reply);
               });
  }

  void answer(Client& client, const resp::Reply& backend_hello) const {
    if (backend_hello.bytes.front() != '*' || resp::number_in(backend_hello.bytes) % 2 != 0)
      return client.answer(backend_hello);
    change_lane(client, client.lane().with_protocol(protocol));
    resp::Writer out(protocol);
    write_hello(config, client, backend_hello.bytes, out);
    client.answer(out.view());
  }
};

}  // namespace

void auth(Logins& logins, Client& client, const command::Call& call) {
  const auto args = call.request().args;
  if (args.size() > 3) return client.answer(resp::kSyntaxError);
  logins.log_in(client, call.request(), args.size() == 3 ? std::optional(args[1]) : std::nullopt,
                args.back(),
                [](Client& asker, const resp::Request& /*request*/, const resp::Reply& verdict) {
                  asker.answer(verdict);
                });
}

void hello(const config::Config& config, Logins& logins, BackendFacts& facts, Client& client,
           const command::Call& call) {
  const auto args = call.request().args;
  resp::Protocol protocol = client.lane().protocol();
  if (args.size() > 1) {
    const std::optional<int64_t> version = parse_integer(args[1]);
    if (!version)
      return client.answer("-ERR Protocol version is not an integer or out of range\r\n");
    if (*version < 2 || *version > 3)
      return client.answer("-NOPROTO unsupported protocol version\r\n");
    protocol = version == 3 ? resp::Protocol::kResp3 : resp::Protocol::kResp2;
  }
  Greeting{config, logins, facts, protocol}.go_on(client, call.request(), 2);
}

bool selects_another_database(const Client& client, const command::Call& call) {
  return parse_integer(call.request().args[1]) != client.lane().db();
}

void select_database(BackendFacts& facts, Client& client, const command::Call& call) {
  if (!selects_another_database(client, call)) return client.answer(resp::kOk);
  facts.check_database(
      client, call.request(),
      [](Client& asker, const resp::Request& request, const resp::Reply& verdict) {
        if (verdict.bytes == resp::kOk)
          change_lane(asker,
                      asker.lane().with_db(static_cast<int>(*parse_integer(request.args[1]))));
        asker.answer(verdict);
      });
}

void reset(Client& client, const command::Call& /*call*/) {
  constexpr std::string_view kDone = "+RESET\r\n";
  const std::unique_ptr<Subscriptions> subscriptions = client.features().take<Subscriptions>();
  client.replies().set_muted(is_reply_skipped(client));
  subscriptions ? subscriptions->leave(client.await_then_say(kDone)) : client.answer(kDone);
  client.reset();
}

void quit(Client& client, const command::Call& /*call*/) {
  client.quit();
  client.answer(resp::kOk);
}

void refuse_http(Client& client, const command::Call& /*call*/) {
  LOG_EVERY_T(WARNING, 60) << "closed a client that sent HTTP to the Redis port";
  client.quit();
}

void ping(const routing::Topology& topology, Client& client, const command::Call& call) {
  // PING is how clients learn that Redis is BUSY, and that it is time for SCRIPT KILL.
  backend::Server& server = topology.shards().front().primary();
  if (topology.shards().size() == 1 && server.is_stuck_in_script() && client.replies().empty() &&
      client.features().find<Subscriptions>() == nullptr) {
    return server.control().send(client.await(call.request())).append(call.request().bytes);
  }
  resp::Writer out(client.lane().protocol());
  write_pong(client, call, out);
  client.answer(out.view());
}

void write_pong(Client& client, const command::Call& call, resp::Writer& out) {
  const auto args = call.request().args;
  if (args.size() > 2) {
    out.append(command::arity_error(call.spec()));
  } else if (is_resp2_subscriber(client)) {
    out.array(2).bulk("pong").bulk(args.size() == 2 ? args[1] : "");
  } else if (args.size() == 2) {
    out.bulk(args[1]);
  } else {
    out.append("+PONG\r\n");
  }
}

void echo(Client& /*client*/, const command::Call& call, resp::Writer& out) {
  out.bulk(call.request().args[1]);
}

void deny_cluster(Client& /*client*/, const command::Call& /*call*/, resp::Writer& out) {
  out.append("-ERR This instance has cluster support disabled\r\n");
}

void set_read_mode(const BackendFacts& facts, Client& client, const command::Call& call,
                   resp::Writer& out) {
  if (facts.known(BackendFacts::kReadWrite) != resp::kOk) return deny_cluster(client, call, out);
  out.append(resp::kOk);
}

}  // namespace heatsink::proxy
