#include "heatsink/proxy/commands/monitor.h"

#include "heatsink/base/reserved.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/resp/reply.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/merges.h"
#include "heatsink/routing/topology/shard.h"

namespace heatsink::proxy {

bool Monitor::Source::intercept(std::string_view message) {
  if (!raw && loan->in_flight() > 0) return false;  // MONITOR's own reply.
  if (!raw && message.find(kLeaseChannels) != std::string_view::npos) return true;
  client.push(message, raw ? Client::Order::kNow : Client::Order::kAfterReplies);
  return true;
}

Monitor::Monitor(Client& client, const routing::Topology& topology, const command::Call& call)
    : Feature(0) {
  // SYNC has no reply as such, and what it sends isn't all RESP. So it holds the client for good.
  const bool raw = call.spec().name == "sync";
  routing::Gather replies(
      client.await([raw](const resp::Reply& reply) { return raw ? SharedBytes() : reply.keep(); }),
      routing::first_reply);
  for (const routing::Shard& shard : topology.shards())
    sources_.emplace_back(client, shard.primary(), raw)
        .loan->send(replies.part())
        .append(call.request().bytes);
}

void start_monitor(const routing::Topology& topology, Client& client, const command::Call& call) {
  if (call.spec().name == "sync" && !topology.is_one_server())
    return client.answer(routing::kNeedsOneServer);
  client.features().take<Monitor>();
  client.features().start<Monitor>(client, topology, call);
}

}  // namespace heatsink::proxy
