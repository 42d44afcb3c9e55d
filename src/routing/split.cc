#include "heatsink/routing/split.h"

#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/routing/gather.h"

namespace heatsink::routing {
namespace {

using PartNumbers = PoolVector<uint16_t>;

// Puts the parts' values back in the order of their keys.
class ValuesGather final : public Gather {
 public:
  ValuesGather(size_t part_count, backend::Waiter& waiter, PartNumbers part_of_key)
      : Gather(part_count, waiter), part_of_key_(std::move(part_of_key)) {}

 private:
  SharedBytes merge(std::span<const Part> parts) override {
    const resp::Header header('*', std::ssize(part_of_key_));
    size_t size = header.view().size();
    PoolVector<std::string_view> unread;
    unread.reserve(parts.size());
    for (const Part& part : parts) {
      if (part.reply().front() != '*') return {};
      size += unread.emplace_back(resp::elements_of(part.reply())).size();
    }
    SharedBytes merged = SharedBytes::uninitialized(size);
    char* out = std::ranges::copy(header.view(), merged.data()).out;
    for (const uint16_t part : part_of_key_) {
      if (unread[part].empty()) return {};
      out = std::ranges::copy(resp::take_value(unread[part]), out).out;
    }
    return out == merged.data() + size ? merged : SharedBytes();
  }

  PartNumbers part_of_key_;
};

struct Piece {
  size_t shard;
  size_t key_count = 0;
  net::OutputQueue* out = nullptr;
};

Gather* new_gather(command::Route route, size_t part_count, backend::Waiter& waiter,
                   const PartNumbers& part_of_key) {
  if (route == command::Route::kSplitSum) return new SumGather(part_count, waiter);
  if (route == command::Route::kSplitAllOk) return new AgreeGather(part_count, waiter);
  return new ValuesGather(part_count, waiter, part_of_key);
}

}  // namespace

void send_split(const Shards& shards, const command::Call& call, resp::Lane lane,
                backend::Waiter& waiter) {
  constexpr uint16_t kNoPart = UINT16_MAX;
  PartNumbers part_of_shard(shards.size(), kNoPart);
  PartNumbers part_of_key(call.key_count());
  PoolVector<Piece> pieces;
  pieces.reserve(std::min(shards.size(), call.key_count()));
  for (size_t i = 0; i < call.key_count(); ++i) {
    const size_t shard = shards.shard_of(call.key(i));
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
    shards[pieces.front().shard].connection(lane).send(waiter).append(request.bytes);
    return;
  }

  Gather* gather = new_gather(call.spec().route, pieces.size(), waiter, part_of_key);
  for (size_t i = 0; i < pieces.size(); ++i) {
    Piece& piece = pieces[i];
    piece.out = &shards[piece.shard].connection(lane).send(gather->part(i));
    resp::append_header(*piece.out, '*', static_cast<int64_t>(1 + piece.key_count * args_per_key));
    resp::append_bulk(*piece.out, request.args[0]);
  }
  for (size_t i = 0; i < call.key_count(); ++i) {
    const size_t at = call.key_position(i);
    pieces[part_of_key[i]].out->append(request.encoded(at, at + args_per_key - 1));
  }
}

}  // namespace heatsink::routing
