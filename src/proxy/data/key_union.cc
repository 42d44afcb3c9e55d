#include "heatsink/proxy/data/key_union.h"

#include <algorithm>

#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/writer.h"

namespace heatsink::proxy {

const uint32_t* KeyUnion::find_hot(std::string_view key) const {
  const auto known = std::ranges::find(hot_, key, [this](uint32_t at) { return keys_[at].view(); });
  return known != hot_.end() ? &*known : nullptr;
}

bool KeyUnion::shares_a_group_with(const command::Call& call, std::span<const uint32_t> hot_keys,
                                   const routing::Topology& topology) const {
  for (size_t i = 0; i < call.key_count() && !groups_.empty(); ++i) {
    if (groups_.contains(topology.group_of(call.key(i)).value_or(SIZE_MAX)) &&
        !(std::ranges::binary_search(hot_keys, i) && find_hot(call.key(i)) != nullptr))
      return true;
  }
  return false;
}

KeyUnion::Positions KeyUnion::add(const command::Call& call, std::span<const uint32_t> hot_keys,
                                  const routing::Topology& topology) {
  Positions positions(call.key_count());
  for (size_t i = 0; i < positions.size(); ++i) {
    const bool is_hot = !hot_keys.empty() && hot_keys.front() == i;
    if (is_hot) hot_keys = hot_keys.subspan(1);
    const uint32_t* known = is_hot ? find_hot(call.key(i)) : nullptr;
    positions[i] = known != nullptr ? *known : keys_.size();
    if (known != nullptr) continue;
    if (const std::optional<size_t> group = topology.group_of(call.key(i))) groups_.insert(*group);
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
