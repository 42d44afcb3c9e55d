#include "heatsink/routing/fanout/refusal.h"

#include <algorithm>
#include <optional>
#include <variant>

#include "heatsink/base/pool.h"
#include "heatsink/base/text.h"
#include "heatsink/command/spec.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::routing {
namespace {

bool swap_would_move_keys(const Topology& topology, const resp::Request& request) {
  const auto db = [&](size_t at) {
    return static_cast<int>(parse_integer(request.args[at]).value_or(-1));
  };
  return !topology.treats_alike(db(1), db(2));
}

// Redisson sends this to learn whether there are shards. Its two keys differ only in their last
// byte, so ketama nearly always puts them together. Told 0, Redisson would go on to renew all its
// locks in one script, which is refused, and they would expire while held.
bool is_probe_for_shards(const command::Call& call) {
  return call.spec().route == command::Route::kEval && call.key_count() == 2 &&
         call.key(0) == "test1" && call.key(1) == "test2" && call.request().args[1] == "return 0";
}

}  // namespace

std::string_view refusal(const Topology& topology, const command::Call& call, int db) {
  if (topology.is_one_server() || call.splits() || call.names_just_one_key()) return {};
  const command::Spec& spec = call.spec();
  if (spec.route == command::Route::kOnlyShard) return kNeedsOneServer;
  if (spec.name == "swapdb" && swap_would_move_keys(topology, call.request()))
    return "-CROSSSLOT A backend rule places these two databases' keys differently\r\n";
  if (is_probe_for_shards(call) ? topology.place_of_prefix("", db).has_value()
                                : is_in_one_place(topology, call, db))
    return {};
  if (std::holds_alternative<Slot>(topology.place_of(call.key(0), db)))
    return "-CROSSSLOT Keys in request don't hash to the same slot\r\n";
  return "-CROSSSLOT Keys in request don't hash to the same shard; give them a common hash tag, "
         "as in {user1}:a and {user1}:b\r\n";
}

bool is_in_one_place(const Topology& topology, const command::Call& call, int db) {
  if (topology.is_one_server() || call.key_count() == 0) return true;
  const std::optional<int> other_db =
      call.spec().has(command::kReachesFurther) ? call.destination_db() : std::nullopt;
  const PoolVector<std::string_view> patterns = call.key_patterns();
  if (call.key_count() == 1 && !other_db && patterns.empty()) return true;
  const Place place = topology.place_of(call.key(0), db);
  const size_t last = call.key_count() - 1;
  for (size_t i = 1; i < last; ++i) {
    if (topology.place_of(call.key(i), db) != place) return false;
  }
  if (topology.place_of(call.key(last), other_db.value_or(db)) != place) return false;
  return std::ranges::all_of(patterns, [&](std::string_view pattern) {
    return topology.place_of_prefix(pattern.substr(0, pattern.find('*')), db) == place;
  });
}

}  // namespace heatsink::routing
