#include "heatsink/routing/fanout/server_reports.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "heatsink/base/glob.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/request.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/fanout/forward.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/info.h"
#include "heatsink/routing/fanout/merges.h"

namespace heatsink::routing {
namespace {

// By pattern, since modules and later versions add parameters of their own.
bool is_secret_parameter(std::string_view name) {
  const std::string lower = to_lower(name);
  return std::ranges::any_of(
      std::array{"*pass", "*passw*", "*passphrase*", "*auth", "*user", "*secret*", "*token",
                 "*api?key*", "*credential*"},
      [&](std::string_view pattern) { return glob_matches(pattern, lower); });
}

SharedBytes merge_parameters(Replies replies, resp::Protocol protocol, bool is_one_server) {
  std::vector<std::string_view> names;
  std::map<std::string_view, std::string> values;
  for (const std::string_view reply : replies) {
    if (reply.front() != '*' && reply.front() != '%') return {};
    for (std::string_view rest = resp::elements_of(reply); !rest.empty();) {
      const std::string_view name = resp::text_in(resp::take_value(rest));
      if (rest.empty()) return {};
      const std::string_view value = resp::text_in(resp::take_value(rest));
      if (is_secret_parameter(name)) continue;
      const auto [known, is_new] = values.emplace(name, value);
      if (is_new) names.push_back(name);
      if (!is_one_server) known->second = merge_parameter(name, known->second, value);
    }
  }
  resp::Writer out(protocol);
  out.map(names.size());
  for (const std::string_view name : names) out.bulk(name).bulk(values[name]);
  return out.share();
}

// A master that owns no keys has no say in how many replicas every key has.
backend::Completion without_replica_count(backend::Completion done) {
  return [done = std::move(done)](const resp::Reply& reply) mutable {
    std::string text(resp::is_error(reply.bytes) ? "" : resp::text_in(reply.bytes));
    const size_t line = text.find("\nconnected_slaves:");
    if (line == std::string::npos) return std::move(done).answer(reply);
    text.erase(line, text.find('\n', line + 1) - line);
    std::move(done).answer({resp::Writer().bulk(text).view()});
  };
}

bool asks_for_own_section(const resp::Request& request) {
  return request.args.size() == 1 ||
         std::ranges::any_of(request.args.subspan(1), [](std::string_view name) {
           return is_option(name, "heatsink") || is_option(name, "default") ||
                  is_option(name, "all") || is_option(name, "everything");
         });
}

}  // namespace

void config_get(const Path& path, const command::Call& call, backend::Completion done) {
  survey(path, call, std::move(done),
         [protocol = path.lane.protocol(), is_one_server = path.topology.is_one_server()](
             Replies replies) { return merge_parameters(replies, protocol, is_one_server); });
}

void info(const Path& path, const command::Call& call, const OwnInfo& own_info,
          backend::Completion done) {
  const auto merge = [&own_info, protocol = path.lane.protocol(),
                      is_one_server = path.topology.is_one_server(),
                      with_own = asks_for_own_section(call.request())](Replies replies) {
    PoolVector<std::string_view> texts;
    for (const std::string_view reply : replies) texts.push_back(resp::text_in(reply));
    std::string text = is_one_server ? std::string(texts.front()) : merge_info(texts);
    own_info(text, with_own);
    return resp::Writer(protocol).text(text).share();
  };
  // Clients ask this as they connect, and one dead shard must not keep them from the others.
  Gather replies(std::move(done), merge, Tolerate::kShardsDown);
  for (const Shard& shard : path.topology.shards()) {
    path.send(shard.id(), call,
              shard.primary().target().is_vacant ? without_replica_count(replies.part())
                                                 : replies.part());
  }
}

void report_on_shards(const Path& path, const command::Call& call, backend::Completion done) {
  const auto args = call.request().args;
  const int64_t count = args.size() > 2 ? parse_integer(args[2]).value_or(0) : 10;
  const auto merge = [name = call.spec().name, count,
                      protocol = path.lane.protocol()](Replies replies) {
    if (replies.size() > 1 && name == "slowlog|get") return newest_entries(replies, count);
    if (replies.size() > 1 && name == "latency|latest") return latest_events(replies);
    return joined_reports(replies, protocol);
  };
  // Tolerate a shard that is down: monitoring agents are needed most just then.
  const bool resets = call.spec().name.ends_with("|reset");
  broadcast(path, call, std::move(done), merge,
            resets ? Tolerate::kNothing : Tolerate::kShardsDown);
}

}  // namespace heatsink::routing
