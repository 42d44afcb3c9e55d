#include "heatsink/proxy/commands/replica_wait.h"

#include "heatsink/base/reserved.h"
#include "heatsink/proxy/commands/blocking.h"
#include "heatsink/resp/encode.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/merges.h"
#include "heatsink/routing/fanout/refusal.h"

namespace heatsink::proxy {
namespace {

constexpr std::string_view kWritesInDoubt =
    "-ERR WAIT cannot vouch for this client's writes: a backend connection was lost since the "
    "first of them\r\n";
// In a cluster, no key can be made in a slot that is migrating, so the mark tries other slots.
constexpr size_t kSlotsToTry = 3;

// One shard's part. Only completions on its own link hold it, so the link outlasts it.
struct MarkedWait : std::enable_shared_from_this<MarkedWait> {
  MarkedWait(routing::Topology& servers, backend::Connection& own_link,
             std::vector<std::string> mark_names, std::string_view wait,
             backend::Completion answered)
      : topology(servers),
        link(own_link),
        names(std::move(mark_names)),
        request(wait),
        done(std::move(answered)) {}

  // A message stores nothing, works on a server that is out of memory, and reaches no pattern
  // subscriber. But Redis 6 lacks SPUBLISH, and an ACL may forbid it.
  void mark_by_message() {
    const auto on_reply = [self = shared_from_this()](const resp::Reply& reply) {
      resp::is_error(reply.bytes) && !reply.unanswered ? self->mark_by_key() : self->go_on(reply);
    };
    link.send(on_reply).append(resp::command({"SPUBLISH", names.back(), ""}));
  }

  void mark_by_key() {
    const std::string name = std::move(names.back());
    names.pop_back();
    const auto on_reply = [self = shared_from_this(), name](const resp::Reply& reply) {
      const bool is_moving = reply.bytes.starts_with("-TRYAGAIN") && !self->names.empty();
      if (reply.bytes.starts_with("-OOM")) return self->mark_by_script(name);
      is_moving ? self->mark_by_key() : self->go_on(reply);
    };
    link.send(topology.hide_redirect(on_reply))
        .append(resp::command({"SET", name, "", "PX", "1000"}));
    link.send(backend::ignore_reply()).append(resp::command({"DEL", name}));
  }

  // A server that is out of memory lets a script go on once it has begun with a deletion.
  void mark_by_script(const std::string& name) {
    constexpr std::string_view kScript =
        "redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], '') redis.call('DEL', KEYS[1])";
    const auto on_reply = [self = shared_from_this()](const resp::Reply& reply) {
      self->go_on(reply);
    };
    link.send(topology.hide_redirect(on_reply)).append(resp::command({"EVAL", kScript, "1", name}));
  }

  void go_on(const resp::Reply& to_mark) {
    if (resp::is_error(to_mark.bytes)) return std::move(done).answer(to_mark);
    link.send(std::move(done)).append(request);
  }

  routing::Topology& topology;
  backend::Connection& link;
  std::vector<std::string> names;  // For the mark; the next one last.
  std::string request;
  backend::Completion done;
};

}  // namespace

void wait_for_replicas(routing::Topology& topology, const DataPath& data, Client& client,
                       const command::Call& call) {
  const hot::Ticket first_write = client.trail.first_write;
  // A client of Redis itself would have learned this by losing its connection.
  if (data.has_broken_since(first_write)) {
    client.trail.restarts_writes = true;
    return client.answer(kWritesInDoubt);
  }
  // A shard that owns no keys can be sent no mark.
  const auto is_beyond_reach = [&](const routing::Shard& shard) {
    return topology.has_imported_writes(shard) && topology.names_on(shard, kWaitMark, 1).empty();
  };
  if (std::ranges::any_of(topology.shards(), is_beyond_reach))
    return client.answer(routing::kWaitCannotReachShard);

  // A message doesn't reach the AOF, and a cluster passes it on outside the replication stream.
  const bool needs_key = topology.traits().relays_messages ||
                         (first_write != hot::kNoTicket && call.spec().name == "waitaof");
  PrivateLinks& links = begin_blocking(client);
  routing::Gather counts(client.await(call.request()), [&data, first_write](routing::Replies all) {
    return data.has_broken_since(first_write) ? SharedBytes::copy_of(kWritesInDoubt)
                                              : routing::lowest_integers(all);
  });
  for (const routing::Shard& shard : topology.shards()) {
    std::vector<std::string> names = topology.names_on(shard, kWaitMark, kSlotsToTry);
    if (names.empty()) continue;
    const auto wait =
        std::make_shared<MarkedWait>(topology, links.connection_as_heatsink(shard),
                                     std::move(names), call.request().bytes, counts.part());
    needs_key ? wait->mark_by_key() : wait->mark_by_message();
  }
}

}  // namespace heatsink::proxy
