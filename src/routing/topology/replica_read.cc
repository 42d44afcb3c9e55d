#include "heatsink/routing/topology/replica_read.h"

#include <memory>
#include <utility>

#include "heatsink/base/pool.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/owned_request.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/routing/topology/replica.h"

namespace heatsink::routing {
namespace {

struct ReplicaRead {
  void finish(const resp::Reply& reply, bool is_trusted) {
    const bool fails_over =
        (!is_trusted || resp::is_error(reply.bytes)) && !topology.is_shut_down();
    replica.end_read(reply, fails_over);
    if (!fails_over) return std::move(done).answer(reply);
    const resp::Request again = request.get();
    const command::Call call(spec, again);
    topology.send(topology.place_of(call.key(0), lane.db()), call, lane, nullptr, std::move(done));
  }

  Topology& topology;
  Replica& replica;
  const command::Spec& spec;
  resp::OwnedRequest request;
  resp::Lane lane;
  backend::Completion done;
  SharedBytes kept_reply = {};
};

Replica* pick_replica(const Shard& shard, ShardId preferred) {
  Replica* best = nullptr;
  for (Replica* replica : shard.replicas()) {
    if (!replica->is_usable()) continue;
    if (replica->id() == preferred) return replica;
    if (best == nullptr || replica->in_flight() < best->in_flight()) best = replica;
  }
  return best;
}

// A cluster's replica isn't told that a slot is migrating, and answers for a key that has left as
// if there were no such key. So its reply counts only if it still has every key afterwards.
void confirm_keys(backend::Connection& connection, const command::Call& call,
                  std::shared_ptr<ReplicaRead> read) {
  const auto key_count = static_cast<int64_t>(call.key_count());
  net::OutputQueue& out =
      connection.send([read = std::move(read), key_count](const resp::Reply& count) {
        read->finish(resp::Reply::of(read->kept_reply),
                     count.bytes == resp::Header(':', key_count).view());
      });
  out.append(resp::Header('*', key_count + 1).view());
  resp::append_bulk(out, "EXISTS");
  for (size_t i = 0; i < call.key_count(); ++i) resp::append_bulk(out, call.key(i));
}

}  // namespace

[[gnu::noinline]] void read_from_replica(Topology& topology, Place place, ShardId preferred,
                                         const command::Call& call, const resp::Lane& lane,
                                         backend::Completion done) {
  Replica* replica = pick_replica(topology.shard_at(place), preferred);
  if (replica == nullptr) return topology.send(place, call, lane, nullptr, std::move(done));
  replica->begin_read();
  auto read = make_pooled<ReplicaRead>(ReplicaRead{
      topology, *replica, call.spec(), resp::OwnedRequest(call.request()), lane, std::move(done)});
  backend::Connection& connection = replica->server().connection(lane);
  if (!topology.traits().redirects) {
    return connection.send([read](const resp::Reply& reply) { read->finish(reply, true); })
        .append(call.request().bytes);
  }
  connection.send([read](const resp::Reply& reply) { read->kept_reply = reply.keep(); })
      .append(call.request().bytes);
  confirm_keys(connection, call, std::move(read));
}

}  // namespace heatsink::routing
