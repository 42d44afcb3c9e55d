#include "heatsink/routing/split.h"

#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/routing/gather.h"

namespace heatsink::routing {
namespace {

SharedBytes interleave(Replies replies, const PartNumbers& part_of_key) {
  const resp::Header header('*', std::ssize(part_of_key));
  size_t size = header.view().size();
  PoolVector<std::string_view> unread;
  unread.reserve(replies.size());
  for (const std::string_view reply : replies) {
    if (reply.front() != '*') return {};
    size += unread.emplace_back(resp::elements_of(reply)).size();
  }
  SharedBytes merged = SharedBytes::uninitialized(size);
  char* out = std::ranges::copy(header.view(), merged.data()).out;
  for (const uint32_t part : part_of_key) {
    if (unread[part].empty()) return {};
    out = std::ranges::copy(resp::take_value(unread[part]), out).out;
  }
  return out == merged.data() + size ? merged : SharedBytes();
}

struct Piece {
  size_t shard;
  size_t key_count = 0;
  net::OutputQueue* out = nullptr;
};

Gather& gather_pieces(command::Route route, size_t count, backend::Waiter& waiter,
                      const PartNumbers& part_of_key) {
  if (route == command::Route::kSplitSum) return gather(count, waiter, sum_of_integers);
  if (route == command::Route::kSplitAllOk) return gather(count, waiter, first_reply);
  return gather_values(count, waiter, part_of_key);
}

}  // namespace

Gather& gather_values(size_t part_count, backend::Waiter& waiter, PartNumbers part_of_key) {
  return gather(part_count, waiter, [order = std::move(part_of_key)](Replies replies) {
    return interleave(replies, order);
  });
}

void send_split(const Path& path, const command::Call& call, backend::Waiter& waiter) {
  constexpr uint32_t kNoPart = UINT32_MAX;
  PartNumbers part_of_shard(path.shards.size(), kNoPart);
  PartNumbers part_of_key(call.key_count());
  PoolVector<Piece> pieces;
  pieces.reserve(std::min(path.shards.size(), call.key_count()));
  for (size_t i = 0; i < call.key_count(); ++i) {
    const size_t shard = path.shards.shard_of(call.key(i), path.lane.db);
    if (part_of_shard[shard] == kNoPart) {
      part_of_shard[shard] = pieces.size();
      pieces.push_back({shard});
    }
    part_of_key[i] = part_of_shard[shard];
    ++pieces[part_of_key[i]].key_count;
  }

  const resp::Request& request = call.request();
  const size_t args_per_key = call.spec().keys.step;
  // A key without its value must fail whole: any one server will say so, and run none of it.
  if (pieces.size() == 1 || (request.args.size() - 1) % args_per_key != 0) {
    path.send(pieces.front().shard, waiter).append(request.bytes);
    return;
  }

  Gather& replies = gather_pieces(call.spec().route, pieces.size(), waiter, part_of_key);
  for (size_t i = 0; i < pieces.size(); ++i) {
    Piece& piece = pieces[i];
    piece.out = &path.send(piece.shard, replies.part(i));
    resp::append_header(*piece.out, '*', static_cast<int64_t>(1 + piece.key_count * args_per_key));
    resp::append_bulk(*piece.out, request.args[0]);
  }
  for (size_t i = 0; i < call.key_count(); ++i) {
    const size_t at = call.key_position(i);
    pieces[part_of_key[i]].out->append(request.encoded(at, at + args_per_key - 1));
  }
}

}  // namespace heatsink::routing
