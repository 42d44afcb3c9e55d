#include "heatsink/routing/keyspace.h"

#include <random>

#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/forward.h"

namespace heatsink::routing {
namespace {

std::optional<uint64_t> parse_cursor(std::string_view text) {
  uint64_t cursor = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), cursor);
  return error == std::errc() && stop == text.end() ? std::optional(cursor) : std::nullopt;
}

SharedBytes with_our_cursor(std::string_view reply, size_t shard, size_t shard_count) {
  if (!reply.starts_with("*2\r\n$")) return {};
  std::string_view rest = resp::elements_of(reply);
  const std::optional<uint64_t> theirs = parse_cursor(resp::text_in(resp::take_value(rest)));
  if (!theirs || *theirs >= UINT64_MAX / shard_count) return {};
  const uint64_t ours = *theirs == 0 ? (shard + 1) % shard_count : *theirs * shard_count + shard;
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

void scan(const Path& path, const resp::Request& request, backend::Waiter& waiter) {
  const size_t count = path.shards.size();
  if (count == 1) {
    path.send(0, waiter).append(request.bytes);
    return;
  }
  // Redis is left to refuse a bad cursor, in its own words.
  const std::optional<uint64_t> cursor = parse_cursor(request.args[1]);
  const size_t shard = cursor.value_or(0) % count;
  Gather& reply = gather(1, waiter, [shard, count](Replies replies) {
    return with_our_cursor(replies.front(), shard, count);
  });
  net::OutputQueue& out = path.send(shard, reply.part(0));
  resp::append_header(out, '*', std::ssize(request.args));
  resp::append_bulk(out, request.args[0]);
  resp::append_bulk(out, cursor ? std::to_string(*cursor / count) : "invalid");
  out.append(request.encoded(2, request.args.size() - 1));
}

void random_key(const Path& path, const resp::Request& request, backend::Waiter& waiter) {
  broadcast(path, request.bytes, waiter, any_key_among);
}

}  // namespace heatsink::routing
