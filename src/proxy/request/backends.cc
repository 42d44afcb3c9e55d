#include "heatsink/proxy/request/backends.h"

#include "heatsink/backend/server/change_feed.h"
#include "heatsink/command/spec.h"
#include "heatsink/net/output_queue.h"
#include "heatsink/resp/encode.h"
#include "heatsink/routing/fanout/routes.h"
#include "heatsink/routing/fanout/split.h"

namespace heatsink::proxy {

[[gnu::flatten]] void Backends::send(const command::Call& call, const resp::Lane& lane,
                                     routing::Detour detour, backend::Completion done) {
  if (!call.spec().goes_as_it_is() || detour.batch != nullptr || detour.links != nullptr ||
      !topology.is_one_server()) [[unlikely]]
    return send_by_path(call, lane, detour, std::move(done));
  routing::Topology::send_as_it_is(topology.shards().front(), call, lane, std::move(done));
}

[[gnu::noinline, gnu::flatten]] void Backends::send_by_path(const command::Call& call,
                                                            const resp::Lane& lane,
                                                            routing::Detour detour,
                                                            backend::Completion&& done) {
  const routing::Path path{topology, lane, detour};
  if (call.spec().route == command::Route::kByKeys)
    return path.send(path.place_of(call), call, std::move(done));
  routing::send_by_route(path, call, own_info_, std::move(done));
}

void Backends::send_to_replica(const command::Call& call, const resp::Lane& lane,
                               routing::ShardId preferred, backend::Completion done) {
  const routing::Path path{topology, lane, {}, preferred};
  if (call.spec().splits()) return routing::send_split(path, call, std::move(done));
  path.send(path.place_of(call), call, std::move(done));
}

void Backends::ask_time(routing::ShardId shard, const resp::Lane& lane, routing::Links* links,
                        backend::Completion done) {
  routing::Replica* replica = topology.find_replica(shard);
  backend::Connection& connection =
      replica != nullptr ? replica->server().connection(lane)
                         : routing::Topology::connection(topology.shard_at(shard), lane, links);
  connection.send(std::move(done)).append("*1\r\n$4\r\nTIME\r\n");
}

void Backends::ask_slow_log(routing::ShardId shard, backend::Completion done) {
  if (topology.find_shard(shard) == nullptr || !primary(shard).aside().is_open())
    return std::move(done).answer(resp::Reply::failure("-ERR no connection\r\n"));
  primary(shard).aside().send(std::move(done)).append(resp::command({"SLOWLOG", "GET", "8"}));
}

Time Backends::silent_since(routing::ShardId shard, const resp::Lane& lane) const {
  if (routing::Replica* replica = topology.find_replica(shard))
    return replica->server().silent_since(lane);
  return topology.find_shard(shard) != nullptr ? primary(shard).silent_since(lane) : Time::max();
}

bool Backends::track(std::string_view key, const resp::Lane& lane) {
  backend::Server& server = primary(shard_of(key, lane.db()));
  backend::ChangeFeed& changes = server.changes();
  const std::optional<size_t> group = topology.group_of(key);
  if (group && changes.has_yet_to_follow(*group))
    changes.follow_group(*group, topology.channel_of(*group));
  return lane.login() ? changes.track_ahead(key, lane.db())
                      : changes.track_next(server.connection(lane));
}

void Backends::ask_lifetime(std::string_view key, const resp::Lane& lane,
                            backend::Completion done) {
  backend::Server& server = primary(shard_of(key, lane.db()));
  if (lane.login() && server.changes().is_on())
    return server.changes().ask_lifetime(key, lane.db(), std::move(done));
  net::OutputQueue& out = server.connection(lane).send(std::move(done));
  out.append("*2\r\n$4\r\nPTTL\r\n");
  resp::append_bulk(out, key);
}

}  // namespace heatsink::proxy
