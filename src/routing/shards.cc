#include "heatsink/routing/shards.h"

#include <algorithm>

#include "heatsink/base/error.h"

namespace heatsink::routing {

Shards::Shards(net::Loop& loop, const config::Config& config, std::function<void()> on_disconnect)
    : loop_(loop),
      on_disconnect_(std::move(on_disconnect)),
      ring_(config.backends, config.hash_tag) {
  adopt_servers(config);
}

bool Shards::reconfigure(const config::Config& config) {
  Ketama ring(config.backends, config.hash_tag);
  const bool keys_move = !ring.places_keys_like(ring_);
  if (keys_move && !config.allow_rehash) {
    throw Error(
        "this edit of backends or hash_tag would move keys between shards; set allow_rehash if "
        "that is meant, or keep a moved server's old name");
  }
  ring_ = std::move(ring);
  return adopt_servers(config) || keys_move;
}

// Returns whether any server is new.
bool Shards::adopt_servers(const config::Config& config) {
  std::vector<std::unique_ptr<backend::Server>> old = std::exchange(servers_, {});
  bool changed = false;
  for (const config::Backend& backend : config.backends) {
    const backend::Target target{backend.name.empty() ? backend.address.text : backend.name,
                                 backend.address, config.backend_user, config.backend_password};
    const auto same = std::ranges::find_if(
        old, [&](const auto& server) { return server && server->target() == target; });
    changed = changed || same == old.end();
    servers_.push_back(same != old.end()
                           ? std::move(*same)
                           : std::make_unique<backend::Server>(loop_, target, on_disconnect_));
    servers_.back()->set_timeout(Millis(config.timeout_ms));
  }
  for (auto& server : old) {
    if (server) retired_.push_back(std::move(server));
  }
  return changed;
}

std::optional<size_t> Shards::shard_of(const command::Call& call) const {
  if (size() == 1 || call.key_count() == 0) return 0;
  const size_t shard = shard_of(call.key(0));
  for (size_t i = 1; i < call.key_count(); ++i) {
    if (shard_of(call.key(i)) != shard) return std::nullopt;
  }
  if (call.spec().keys.kind != command::KeySpec::Kind::kSort) return shard;
  // A pattern's keys can be placed only by a tag that is complete before the '*'.
  for (const std::string_view pattern : call.key_patterns()) {
    const std::string_view prefix = pattern.substr(0, pattern.find('*'));
    if (ring_.placing_part(prefix) == prefix || shard_of(prefix) != shard) return std::nullopt;
  }
  return shard;
}

void Shards::sweep() {
  std::erase_if(retired_, [](const auto& server) { return server->is_idle(); });
  for (const auto& server : servers_) server->sweep();
}

}  // namespace heatsink::routing
