

#include "heatsink/routing/fanout/keyspace.h"

#include <charconv>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>

#include "heatsink/base/hash.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/request.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/fanout/forward.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/merges.h"
#include "heatsink/routing/topology/shard.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::routing {
namespace {

std::optional<uint64_t> parse_cursor(std::string_view text) {
  uint64_t cursor = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), cursor);
  return error == std::errc() && stop == text.end() ? std::optional(cursor) : std::nullopt;
}

// The state of a SCAN. A cluster's cursors carry a mark of its masters, so that one from before a
// change is recognised.
struct Walk {
  explicit Walk(const Topology& topology)
      : shard_count(topology.shards().size()), marks(topology.traits().redirects ? 4096 : 1) {
    for (const Shard& shard : topology.shards())
      mark = hash_bytes(shard.primary().target().address.text, mark);
    mark %= marks;
  }

  uint64_t shard_count;
  uint64_t marks;
  uint64_t mark = 0;
};

SharedBytes with_our_cursor(std::string_view reply, size_t shard, const Walk& walk) {
  if (!reply.starts_with("*2\r\n$")) return {};
  std::string_view rest = resp::elements_of(reply);
  const std::optional<uint64_t> theirs = parse_cursor(resp::text_in(resp::take_value(rest)));
  if (!theirs || *theirs >= UINT64_MAX / walk.shard_count / walk.marks) return {};
  const uint64_t position =
      *theirs == 0 ? (shard + 1) % walk.shard_count : *theirs * walk.shard_count + shard;
  const uint64_t ours = position == 0 ? 0 : position * walk.marks + walk.mark;
  return resp::Writer().array(2).bulk(std::to_string(ours)).append(rest).share();
}

SharedBytes any_key_among(Replies replies) {
  static thread_local std::minstd_rand random;
  const size_t start = random();
  for (size_t i = 0; i < replies.size(); ++i) {
    const std::string_view reply = replies[(start + i) % replies.size()];
    if (!resp::is_null(reply)) return SharedBytes::copy_of(reply);
  }
  return first_reply(replies);
}

}  // namespace

void scan(const Path& path, const command::Call& call, backend::Completion done) {
  const std::span<const Shard> shards = path.topology.shards();
  if (path.topology.is_one_server()) return path.send(shards.front().id(), call, std::move(done));
  const resp::Request& request = call.request();
  const Walk walk(path.topology);
  // Redis is left to refuse a bad cursor, in its own words.
  const std::optional<uint64_t> cursor = parse_cursor(request.args[1]);
  // SCAN may repeat a key but not miss one, so an outdated cursor starts again.
  const uint64_t position = cursor && *cursor % walk.marks == walk.mark ? *cursor / walk.marks : 0;
  const size_t shard = position % walk.shard_count;
  Gather reply(std::move(done), [shard, walk](Replies replies) {
    return with_our_cursor(replies.front(), shard, walk);
  });
  const std::string shards_cursor =
      cursor ? std::to_string(position / walk.shard_count) : "invalid";
  PoolVector<std::string_view> args(request.args.begin(), request.args.end());
  args[1] = shards_cursor;
  path.send(shards[shard].id(), call.spec(), args, reply.part());
}

void random_key(const Path& path, const command::Call& call, backend::Completion done) {
  broadcast(path, call, std::move(done), any_key_among);
}

}  // namespace heatsink::routing
