#include "heatsink/proxy/data/key_union.h"

#include <algorithm>

#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/writer.h"

namespace heatsink::proxy {

KeyUnion::Positions KeyUnion::add(const command::Call& call, std::span<const uint32_t> hot_keys) {
  Positions positions(call.key_count());
  for (size_t i = 0; i < positions.size(); ++i) {
    const bool is_hot = !hot_keys.empty() && hot_keys.front() == i;
    if (is_hot) hot_keys = hot_keys.subspan(1);
    const auto known = is_hot ? std::ranges::find(hot_, call.key(i),
                                                  [this](uint32_t at) { return keys_[at].view(); })
                              : hot_.end();
    positions[i] = known != hot_.end() ? *known : keys_.size();
    if (known != hot_.end()) continue;
    if (is_hot) hot_.push_back(keys_.size());
    keys_.push_back(SharedBytes::copy_of(call.key(i)));
  }
  return positions;
}

resp::OwnedRequest KeyUnion::request() const {
  PoolVector<std::string_view> args{"MGET"};
  for (const SharedBytes& key : keys_) args.push_back(key.view());
  return resp::OwnedRequest(args);
}

SharedBytes KeyUnion::pick(const resp::Reply& reply, const Positions& positions, size_t max_bytes) {
  if (resp::is_error(reply.bytes)) return reply.keep();
  if (reply.bytes.front() != '*' || resp::number_in(reply.bytes) != std::ssize(keys_))
    return SharedBytes::copy_of(
        "-ERR a backend's reply is not of the shape that this command has\r\n");
  if (values_.empty()) {
    for (std::string_view rest = resp::elements_of(reply.bytes); !rest.empty();)
      values_.push_back(resp::take_value(rest));
  }
  size_t bytes = 0;
  for (const uint32_t position : positions) bytes += values_[position].size();
  if (bytes > max_bytes) return SharedBytes::copy_of(resp::kReplyTooLarge);
  resp::Writer out;
  out.array(positions.size());
  for (const uint32_t position : positions) out.append(values_[position]);
  return out.share();
}

}  // namespace heatsink::proxy
