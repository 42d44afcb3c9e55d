#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "heatsink/backend/completion.h"
#include "heatsink/base/pool.h"
#include "heatsink/command/call.h"
#include "heatsink/net/output_queue.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/routing/topology/parcel.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/shard.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::routing {

// A transaction's commands, sorted into one block from MULTI to EXEC for each place that they
// concern. The elements of each EXEC's reply go to those commands' completions. If the batch is
// destroyed unsent, they get errors.
class Batch {
 public:
  // A transaction under WATCH must keep to the place of the watched keys.
  // `echo_by` must suit every server.
  explicit Batch(std::optional<Place> watched, backend::EchoBy echo_by = backend::EchoBy::kPing);

  // The place for commands that could run anywhere. The first preference given holds for all of
  // them.
  Place home(Place preferred) { return home_ ? *home_ : *(home_ = preferred); }
  void add(Place place, const command::Call& call, backend::Completion done);

  // Why the batch can't be sent: an error reply, or nothing.
  std::string_view objection(bool may_split) const;
  // `done` is answered once every command has its reply. If there is one block, it gets EXEC's
  // reply, and otherwise OK.
  void send(Topology& topology, const resp::Lane& lane, Links* links, backend::Completion done);

  // Whether each command's own reply stands. If not, what `done` got is the transaction's reply.
  static bool has_run(const resp::Reply& outcome) {
    return !resp::is_error(outcome.bytes) && !resp::is_null(outcome.bytes);
  }

  static constexpr std::string_view kSpansShards =
      "-EXECABORT Transaction discarded because of: CROSSSLOT it spans shards. Give its keys a "
      "common hash tag, or a backend rule; if it need not be atomic, set cross_shard_multi to "
      "\"split\"\r\n";

 private:
  struct Block {
    Parcel parcel;
    net::OutputQueue requests;
    backend::CompletionQueue commands;
    uint32_t count = 0;
  };

  Block& block_for(Place place);

  bool watched_;
  backend::EchoBy echo_by_;
  std::optional<Place> home_;
  std::map<Place, Block, std::less<>, PoolAllocator<std::pair<const Place, Block>>> blocks_;
};

}  // namespace heatsink::routing
