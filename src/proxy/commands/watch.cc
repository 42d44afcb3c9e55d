#include "heatsink/proxy/commands/watch.h"

#include <memory>

#include "heatsink/proxy/client/private_links.h"
#include "heatsink/routing/fanout/path.h"
#include "heatsink/routing/fanout/refusal.h"

namespace heatsink::proxy {

void watch(routing::Topology& topology, Client& client, const command::Call& call) {
  const routing::Path path{topology, client.lane(), {&client.use_private_links()}};
  const routing::Place place = path.place_of(call);
  auto& watch = client.features().start<Watch>(topology, place);
  if (watch.is_lost()) return client.answer(resp::kOk);  // Its EXEC will fail in any case.
  if (place != watch.place() || !routing::is_in_one_place(topology, call, client.lane().db())) {
    watch.refused = true;  // In a pipeline, the EXEC behind this would run unguarded.
    return client.answer(routing::kWatchedKeysApart);
  }
  path.send(place, call, client.await(call.request()));
}

void unwatch(const routing::Topology& topology, Client& client, const command::Call& /*call*/) {
  end_watch(topology, client, resp::kOk);
}

void end_watch(const routing::Topology& topology, Client& client, std::string_view reply) {
  drop_watch(topology, client, client.await_then_say(reply));
}

void drop_watch(const routing::Topology& topology, Client& client, backend::Completion done) {
  const std::unique_ptr<Watch> ended = client.features().take<Watch>();
  if (!ended) return std::move(done).answer({resp::kOk});
  client.hold();  // So that its private connections are given back.
  PrivateLinks& links = client.use_private_links();
  if (ended->is_lost()) {
    links.spoil();
    return std::move(done).answer({resp::kOk});
  }
  // Only a user who has just said UNWATCH is known to have the right to.
  if (client.lane().login() && client.last_command()->name != "unwatch") links.spoil();
  links.connection(topology.shard_at(ended->place()))
      .send(std::move(done))
      .append("*1\r\n$7\r\nUNWATCH\r\n");
}

}  // namespace heatsink::proxy
