

#include "heatsink/routing/fanout/split.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string>
#include <string_view>

#include "heatsink/base/shared_bytes.h"
#include "heatsink/command/spec.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::routing {
namespace {

SharedBytes interleave(Replies replies, const PartNumbers& part_of_key, size_t max_bytes) {
  const resp::Header header('*', std::ssize(part_of_key));
  size_t size = header.view().size();
  PoolVector<std::string_view> unread;
  unread.reserve(replies.size());
  for (const std::string_view reply : replies) {
    if (reply.front() != '*') return {};
    size += unread.emplace_back(resp::elements_of(reply)).size();
  }
  if (size > max_bytes) return SharedBytes::copy_of(resp::kReplyTooLarge);
  SharedBytes merged = SharedBytes::uninitialized(size);
  char* out = merged.data();
  const auto put = [&out](std::string_view bytes) { out += bytes.copy(out, bytes.size()); };
  put(header.view());
  for (const uint32_t part : part_of_key) {
    if (unread[part].empty()) return {};
    put(resp::take_value(unread[part]));
  }
  return out == merged.data() + size ? merged : SharedBytes();
}

struct Piece {
  Place place;
  size_t key_count = 0;
  size_t next_arg = 0;
};

PoolVector<Piece> sort_into_pieces(const Path& path, const command::Call& call,
                                   PartNumbers& part_of_key) {
  constexpr uint32_t kNoPart = UINT32_MAX;
  PartNumbers part_of_place(std::bit_ceil(2 * call.key_count()), kNoPart);  // Open addressing.
  PoolVector<Piece> pieces;
  for (size_t i = 0; i < call.key_count(); ++i) {
    const Place place = path.topology.place_of(call.key(i), path.lane.db());
    uint32_t* part = nullptr;
    for (size_t at = std::hash<Place>()(place);
         part == nullptr || (*part != kNoPart && pieces[*part].place != place); ++at) {
      part = &part_of_place[at & (part_of_place.size() - 1)];
    }
    if (*part == kNoPart) {
      *part = pieces.size();
      pieces.push_back({place});
    }
    part_of_key[i] = *part;
    ++pieces[*part].key_count;
  }
  return pieces;
}

// Each piece has the call's leading arguments, its own keys with their values, and the options.
void send_pieces(const Path& path, const command::Call& call, std::span<Piece> pieces,
                 const PartNumbers& part_of_key, Gather replies) {
  const auto args = call.request().args;
  const auto leading = args.first(call.key_position(0));
  const auto options = call.trailing_options();
  const size_t step = call.spec().keys.step;
  size_t total = 0;
  for (Piece& piece : pieces) {
    piece.next_arg = total + leading.size();
    total = piece.next_arg + piece.key_count * step + options.size();
  }
  PoolVector<std::string_view> all(total);
  for (size_t i = 0; i < call.key_count(); ++i) {
    for (const std::string_view arg : args.subspan(call.key_position(i), step))
      all[pieces[part_of_key[i]].next_arg++] = arg;
  }
  std::span<std::string_view> rest = all;
  for (const Piece& piece : pieces) {
    const auto own = rest.first(leading.size() + piece.key_count * step + options.size());
    rest = rest.subspan(own.size());
    std::ranges::copy(leading, own.begin());
    std::ranges::copy(options, own.last(options.size()).begin());
    const std::string key_count = std::to_string(piece.key_count);
    if (const size_t at = call.key_count_position(); at != 0) own[at] = key_count;
    path.send(piece.place, call.spec(), own, replies.part());
  }
}

Gather gather_pieces(command::Route route, backend::Completion done,
                     const PartNumbers& part_of_key) {
  if (route == command::Route::kSplitSum) return {std::move(done), sum_of_integers};
  if (route == command::Route::kSplitAllOk) return {std::move(done), first_reply};
  return gather_values(std::move(done), part_of_key);
}

// An ACL's selectors may allow each piece of a read and yet refuse the whole. So one shard is sent
// the whole too. It lacks some of the keys, so only its refusal counts.
backend::Completion unless_whole_is_refused(const Path& path, const command::Call& call,
                                            Place place, backend::Completion done) {
  Gather both(std::move(done),
              [](Replies replies) { return SharedBytes::copy_of(replies.back()); });
  Path to_judge = path;
  if (path.topology.traits().redirects) to_judge.replica.reset();  // It would count as a failure.
  to_judge.send(path.topology.shard_at(place).id(), call,
                [verdict = both.part()](const resp::Reply& reply) mutable {
                  std::move(verdict).answer(
                      reply.bytes.starts_with("-NOPERM") ? reply : resp::Reply{resp::kOk});
                });
  return both.part();
}

}  // namespace

Gather gather_values(backend::Completion done, PartNumbers part_of_key, size_t max_bytes) {
  return {std::move(done), [order = std::move(part_of_key), max_bytes](Replies replies) {
            return interleave(replies, order, max_bytes);
          }};
}

[[gnu::noinline]] void send_split(const Path& path, const command::Call& call,
                                  backend::Completion done) {
  PartNumbers part_of_key(call.key_count());
  PoolVector<Piece> pieces = sort_into_pieces(path, call, part_of_key);
  const Place first = pieces.front().place;
  if (pieces.size() == 1) return path.send(first, call, std::move(done));
  const auto args = call.request().args;
  if (call.has_only_keys() && (args.size() - 1) % call.spec().keys.step != 0) {
    // A key without its value must fail whole, in Redis's words. Any server refuses this as it
    // would the call, and a cluster's node doesn't object to the slots first.
    const std::array<std::string_view, 4> malformed{args[0], args[1], "", args[1]};
    return path.send(first, call.spec(), malformed, std::move(done));
  }
  const bool needs_verdict =
      path.lane.login() && call.spec().only_reads() && path.detour.batch == nullptr;
  backend::Completion whole =
      needs_verdict
          ? unless_whole_is_refused(
                path, call, std::ranges::min(pieces, {}, &Piece::key_count).place, std::move(done))
          : std::move(done);
  send_pieces(path, call, pieces, part_of_key,
              gather_pieces(call.spec().route, std::move(whole), part_of_key));
}

}  // namespace heatsink::routing
