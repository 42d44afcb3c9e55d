#include "heatsink/proxy/server_commands.h"

#include "heatsink/base/glob.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/forward.h"
#include "heatsink/routing/info.h"

namespace heatsink::proxy {
namespace {

// By pattern, since modules and later versions add parameters of their own.
bool is_secret_parameter(std::string_view name) {
  const std::string lower = to_lower(name);
  return std::ranges::any_of(
      std::array{"*pass", "*passw*", "*passphrase*", "*auth", "*user", "*secret*", "*token",
                 "*api?key*", "*credential*"},
      [&](std::string_view pattern) { return glob_matches(pattern, lower); });
}

SharedBytes without_secrets(std::string_view reply, resp::Protocol protocol) {
  if (reply.front() != '*' && reply.front() != '%') return {};
  resp::Writer kept;
  size_t pairs = 0;
  for (std::string_view rest = resp::elements_of(reply); !rest.empty();) {
    const std::string_view name = resp::take_value(rest);
    if (rest.empty()) return {};
    const std::string_view value = resp::take_value(rest);
    if (is_secret_parameter(resp::text_in(name))) continue;
    kept.append(name).append(value);
    ++pairs;
  }
  return resp::Writer(protocol).map(pairs).append(kept.view()).share();
}

std::string own_section(const Context& context) {
  const report::CacheCounters cache = context.cache.counters();
  size_t down = 0;
  for (size_t shard = 0; shard < context.shards.size(); ++shard)
    down += context.shards[shard].is_down() ? 1 : 0;
  std::string text = "# Heatsink\r\nheatsink_version:" HEATSINK_VERSION "\r\n";
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, uint64_t>>{
           {"clients", context.counters.clients},
           {"backends", context.shards.size()},
           {"backends_down", down},
           {"requests", context.counters.requests},
           {"hits", context.counters.hits},
           {"hot_commands", cache.hot_commands},
           {"cache_entries", cache.entries},
           {"cache_bytes", cache.bytes}}) {
    text += concat({"heatsink_", name, ":", std::to_string(value), "\r\n"});
  }
  return text;
}

// A client that saw a cluster would go to its nodes, or refuse to work.
void pass_for_standalone(std::string& info) {
  for (const auto& [theirs, ours] :
       {std::pair<std::string_view, std::string_view>("_mode:cluster\r\n", "_mode:standalone\r\n"),
        {"\ncluster_enabled:1\r\n", "\ncluster_enabled:0\r\n"}}) {
    if (const size_t at = info.find(theirs); at != std::string::npos)
      info.replace(at, theirs.size(), ours);
  }
}

bool asks_for_own_section(const resp::Request& request) {
  return request.args.size() == 1 ||
         std::ranges::any_of(request.args.subspan(1), [](std::string_view name) {
           return is_option(name, "heatsink") || is_option(name, "default") ||
                  is_option(name, "all") || is_option(name, "everything");
         });
}

}  // namespace

void config_get(const routing::Path& path, const resp::Request& request, backend::Waiter& waiter) {
  routing::Gather& reply =
      routing::gather(1, waiter, [protocol = path.lane.protocol](routing::Replies replies) {
        return without_secrets(replies.front(), protocol);
      });
  path.send(path.any_place(path.shards.first_healthy()), reply.part(0)).append(request.bytes);
}

void info(const Context& context, const routing::Path& path, const resp::Request& request,
          backend::Waiter& waiter) {
  const auto merge = [&context, protocol = path.lane.protocol,
                      with_own = asks_for_own_section(request)](routing::Replies replies) {
    PoolVector<std::string_view> texts;
    for (const std::string_view reply : replies) texts.push_back(resp::text_in(reply));
    std::string text = routing::merge_info(texts);
    if (context.shards.is_cluster()) pass_for_standalone(text);
    if (with_own) text += (text.empty() ? "" : "\r\n") + own_section(context);
    return resp::Writer(protocol).text(text).share();
  };
  // Clients ask this as they connect, and one dead shard must not keep them from the others.
  routing::broadcast(path, request.bytes, waiter, merge, routing::Tolerate::kShardsDown);
}

}  // namespace heatsink::proxy
