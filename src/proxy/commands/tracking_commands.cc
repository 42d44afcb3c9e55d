#include "heatsink/proxy/commands/tracking_commands.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/base/text.h"
#include "heatsink/command/catalog.h"
#include "heatsink/net/output_queue.h"
#include "heatsink/proxy/commands/tracking.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/merges.h"
#include "heatsink/routing/topology/shard.h"

namespace heatsink::proxy {
namespace {

struct TrackingRequest {
  Tracking::Options options;
  size_t redirect_at = 0;  // The position of REDIRECT's id.
  std::string_view error;
};

// Redis is left to judge all but REDIRECT, which names one of our clients.
TrackingRequest read_tracking_request(const Clients& clients, command::Args args) {
  TrackingRequest parsed;
  Tracking::Options& options = parsed.options;
  for (size_t i = 3; i < args.size() && parsed.error.empty(); ++i) {
    options.broadcast |= is_option(args[i], "bcast");
    options.opt_in |= is_option(args[i], "optin");
    options.opt_out |= is_option(args[i], "optout");
    options.no_loop |= is_option(args[i], "noloop");
    if (i + 1 == args.size()) break;
    if (is_option(args[i], "prefix")) {
      options.prefixes.emplace(args[++i]);
    } else if (is_option(args[i], "redirect")) {
      const std::optional<int64_t> id = parse_integer(args[++i]);
      if (parsed.redirect_at != 0) {
        parsed.error = "-ERR A client can only redirect to a single other client\r\n";
      } else if (!id) {
        parsed.error = resp::kNotAnInteger;
      } else if (clients.find(*id) == nullptr) {
        parsed.error = "-ERR The client ID you want redirect to does not exist\r\n";
      }
      options.redirect = id.value_or(0);
      parsed.redirect_at = i;
    }
  }
  return parsed;
}

const Tracking::Options* options_of(const Client& client) {
  const Tracking* tracking = client.features().find<Tracking>();
  return tracking != nullptr && tracking->options() ? &*tracking->options() : nullptr;
}

// With no options, tracking was being turned off.
void follow_verdict(Client& client, const std::optional<Tracking::Options>& options,
                    const resp::Reply& verdict) {
  Tracking& tracking = *client.features().find<Tracking>();
  if (verdict.bytes == resp::kOk && options) {
    tracking.on_enabled(*options);
  } else if (verdict.bytes == resp::kOk || !tracking.options()) {
    client.use_private_links()
        .spoil();  // Redis remembers what a connection has read, even once it is off.
    client.features().take<Tracking>();
  } else if (verdict.unanswered || !verdict.bytes.starts_with("-ERR")) {
    tracking.give_up();  // The request was sound, so other shards have acted on it.
  }
}

void tell_shards(const routing::Topology& topology, Client& client, command::Args args,
                 const TrackingRequest& parsed) {
  const auto options = is_option(args[2], "on") ? std::optional(parsed.options) : std::nullopt;
  routing::Gather replies(client.await([&client, options](const resp::Reply& verdict) {
    follow_verdict(client, options, verdict);
    return verdict.keep();
  }),
                          routing::first_reply);
  for (const routing::Shard& shard : topology.shards()) {
    net::OutputQueue& out = client.use_private_links().connection(shard).send(replies.part());
    resp::append_header(out, '*', std::ssize(args));
    const std::string inbox = std::to_string(client.features().find<Tracking>()->inbox_id(shard));
    for (size_t i = 0; i < args.size(); ++i)
      resp::append_bulk(out, i != 0 && i == parsed.redirect_at ? inbox : args[i]);
  }
}

}  // namespace

void client_tracking(const routing::Topology& topology, const Clients& clients,
                     hot::HotCache& cache, Client& client, const command::Call& call) {
  const TrackingRequest parsed = read_tracking_request(clients, call.request().args);
  if (!parsed.error.empty()) return client.answer(parsed.error);
  auto& tracking = client.features().start<Tracking>(client, clients, cache);
  if (parsed.redirect_at == 0) return tell_shards(topology, client, call.request().args, parsed);

  const auto once_open = [&topology, parsed](Client& asker, const resp::Request& request,
                                             const resp::Reply& opened) {
    if (!resp::is_error(opened.bytes)) return tell_shards(topology, asker, request.args, parsed);
    if (options_of(asker) == nullptr) asker.features().take<Tracking>();
    asker.answer(opened);
  };
  tracking.open_inboxes(topology, client.defer_until_answered(once_open));
}

void client_caching(Client& client, const command::Call& call) {
  const resp::Request& request = call.request();
  const Tracking::Options* options = options_of(client);
  if (options == nullptr) {
    return client.answer(
        "-ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or "
        "OPTOUT mode enabled\r\n");
  }
  const bool yes = is_option(request.args[2], "yes");
  if (!yes && !is_option(request.args[2], "no")) return client.answer(resp::kSyntaxError);
  if (yes && !options->opt_in) {
    return client.answer(
        "-ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.\r\n");
  }
  if (!yes && !options->opt_out) {
    return client.answer(
        "-ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.\r\n");
  }
  client.features().find<Tracking>()->mark_next_command();
  client.answer(resp::kOk);
}

int64_t redirect_of(const Client& client) {
  const Tracking::Options* options = options_of(client);
  return options != nullptr ? options->redirect : -1;
}

void client_getredir(Client& client, const command::Call& /*call*/, resp::Writer& out) {
  out.integer(redirect_of(client));
}

void client_trackinginfo(Client& client, const command::Call& /*call*/, resp::Writer& out) {
  const Tracking* tracking = client.features().find<Tracking>();
  const Tracking::Options off;
  const bool on = options_of(client) != nullptr;
  const Tracking::Options& options = on ? *options_of(client) : off;
  const bool marked = on && tracking->next_command_is_marked();
  std::vector<std::string_view> flags{on ? "on" : "off"};
  for (const auto& [set, name] : {std::pair(options.broadcast, "bcast"),
                                  {options.opt_in, "optin"},
                                  {options.opt_in && marked, "caching-yes"},
                                  {options.opt_out, "optout"},
                                  {options.opt_out && marked, "caching-no"},
                                  {options.no_loop, "noloop"},
                                  {on && tracking->redirect_is_broken(), "broken_redirect"}}) {
    if (set) flags.emplace_back(name);
  }
  out.map(3).bulk("flags").set(flags.size());
  for (const std::string_view flag : flags) out.bulk(flag);
  out.bulk("redirect").integer(redirect_of(client)).bulk("prefixes").array(options.prefixes.size());
  for (const std::string& prefix : options.prefixes) out.bulk(prefix);
}

}  // namespace heatsink::proxy
