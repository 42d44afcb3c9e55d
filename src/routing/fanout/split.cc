#include "heatsink/routing/fanout/split.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "heatsink/base/shared_bytes.h"
#include "heatsink/command/spec.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/routing/fanout/refusal.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::routing {
namespace {

[[gnu::flatten]] SharedBytes interleave(Replies replies, const PartNumbers& part_of_key,
                                        size_t max_bytes) {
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
  const auto put = [&out](std::string_view bytes) {
    std::memcpy(std::exchange(out, out + bytes.size()), bytes.data(), bytes.size());
  };
  put(header.view());
  for (const uint32_t part : part_of_key) {
    std::string_view& values = unread[part];
    if (values.empty()) return {};
    put(resp::take_value(values));
  }
  return out == merged.data() + size ? merged : SharedBytes();
}

struct Piece {
  Place place;
  size_t key_count = 0;
  size_t key_bytes = 0;  // Of its keys and their values, as they are encoded.
  // Where the piece's request is being put together.
  char* start = nullptr;
  char* end = nullptr;
  std::string_view* next_arg = nullptr;
};

// A key with its values, as they are encoded. The keys of a call that splits are evenly spaced.
std::string_view encoded_from(const std::string_view* key, size_t step) {
  return {key[-1].end() + 2, key[step - 1].end() + 2};
}

PoolVector<Piece> sort_into_pieces(const Path& path, const command::Call& call,
                                   PartNumbers& part_of_key) {
  constexpr uint32_t kNoPart = UINT32_MAX;
  PartNumbers part_of_place(std::bit_ceil(2 * call.key_count()), kNoPart);  // Open addressing.
  const size_t mask = part_of_place.size() - 1;
  PoolVector<Piece> pieces;
  pieces.reserve(8);
  const int db = path.lane.db();
  const size_t step = call.spec().keys.step;
  const std::string_view* key = &call.request().args[call.key_position(0)];
  for (uint32_t& own : part_of_key) {
    const Place place = path.topology.place_of(*key, db);
    size_t at = std::hash<Place>()(place) & mask;
    while (part_of_place[at] != kNoPart && pieces[part_of_place[at]].place != place)
      at = (at + 1) & mask;
    if (part_of_place[at] == kNoPart) {
      part_of_place[at] = pieces.size();
      pieces.push_back({place});
    }
    Piece& piece = pieces[own = part_of_place[at]];
    ++piece.key_count;
    piece.key_bytes += encoded_from(key, step).size();
    key += step;
  }
  return pieces;
}

// Each piece has the call's leading arguments, its own keys with their values, and the options. All
// but the number of its keys are copied as they are encoded.
void send_pieces(const Path& path, const command::Call& call, std::span<Piece> pieces,
                 const PartNumbers& part_of_key, Gather replies) {
  const resp::Request& whole = call.request();
  const size_t leading = call.key_position(0);
  const size_t options = call.trailing_options().size();
  const size_t step = call.spec().keys.step;
  const size_t count_at = call.key_count_position();
  const std::string_view* key = &whole.args[leading];
  const size_t key_bytes = whole.encoded(leading, leading + part_of_key.size() * step - 1).size();
  const size_t other_bytes = whole.bytes.size() - key_bytes;  // No piece's counts are longer.
  const SharedBytes bytes = SharedBytes::uninitialized(key_bytes + pieces.size() * other_bytes);
  PoolVector<std::string_view> args(part_of_key.size() * step +
                                    pieces.size() * (leading + options));

  const auto copy = [](Piece& piece, std::string_view encoded, const std::string_view* first,
                       size_t count) {
    char* const at = std::exchange(piece.end, piece.end + encoded.size());
    std::string_view* arg = std::exchange(piece.next_arg, piece.next_arg + count);
    do {
      *arg++ = {at + (first->data() - encoded.data()), first->size()};
      ++first;
    } while (--count > 0);
    std::memcpy(at, encoded.data(), encoded.size());
  };
  const auto put = [](Piece& piece, std::string_view text) {
    piece.end += text.copy(piece.end, text.size());
  };
  char* free_bytes = bytes.data();
  std::string_view* free_args = args.data();
  for (Piece& piece : pieces) {
    const size_t count = leading + piece.key_count * step + options;
    piece.start = piece.end = std::exchange(free_bytes, free_bytes + piece.key_bytes + other_bytes);
    piece.next_arg = std::exchange(free_args, free_args + count);
    put(piece, resp::Header('*', static_cast<int64_t>(count)).view());
    copy(piece, {whole.bytes.begin() + whole.bytes.find('\n') + 1, whole.args[0].end() + 2},
         whole.args.data(), 1);
    for (size_t at = 1; at < leading; ++at) {
      const std::string key_count = std::to_string(piece.key_count);
      const resp::OwnedRequest own(
          std::array{whole.args[0], at == count_at ? std::string_view(key_count) : whole.args[at]});
      copy(piece, own.get().encoded_arguments(), &own.get().args[1], 1);
    }
  }
  for (const uint32_t part : part_of_key) {
    copy(pieces[part], encoded_from(key, step), key, step);
    key += step;
  }
  for (Piece& piece : pieces) {
    if (options > 0) copy(piece, encoded_from(key, options), key, options);
    const size_t count = leading + piece.key_count * step + options;
    const resp::Request own{{piece.start, piece.end}, {piece.next_arg - count, count}};
    path.send(piece.place, command::Call(call.spec(), own), replies.part());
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

// A call whose last key has no value must fail whole, in Redis's words.
[[gnu::noinline]] void send_malformed(const Path& path, const command::Call& call,
                                      backend::Completion done) {
  const Place first = path.topology.place_of(call.key(0), path.lane.db());
  if (is_in_one_place(path.topology, call, path.lane.db()))
    return path.send(first, call, std::move(done));
  // Any server refuses this as it would the call, and a cluster's node doesn't object to the slots
  // first.
  const auto args = call.request().args;
  const std::array<std::string_view, 4> malformed{args[0], args[1], "", args[1]};
  path.send(first, call.spec(), malformed, std::move(done));
}

}  // namespace

Gather gather_values(backend::Completion done, PartNumbers part_of_key, size_t max_bytes) {
  return {std::move(done), [order = std::move(part_of_key), max_bytes](Replies replies) {
            return interleave(replies, order, max_bytes);
          }};
}

[[gnu::noinline, gnu::flatten]] void send_split(const Path& path, const command::Call& call,
                                                backend::Completion done) {
  if (call.has_only_keys() && (call.request().args.size() - 1) % call.spec().keys.step != 0)
    return send_malformed(path, call, std::move(done));
  PartNumbers part_of_key(call.key_count());
  PoolVector<Piece> pieces = sort_into_pieces(path, call, part_of_key);
  if (pieces.size() == 1) return path.send(pieces.front().place, call, std::move(done));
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
