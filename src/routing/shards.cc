#include "heatsink/routing/shards.h"

#include <algorithm>

#include "heatsink/base/error.h"

namespace heatsink::routing {

Shards::Shards(net::Loop& loop, const config::Config& config, std::function<void()> on_disconnect)
    : loop_(loop), on_disconnect_(std::move(on_disconnect)), placement_(config) {
  adopt_servers(config);
}

bool Shards::reconfigure(const config::Config& config) {
  Placement placement(config);
  const bool keys_move = !placement.places_keys_like(placement_);
  if (keys_move && !config.allow_rehash) {
    throw Error(
        "this edit of backends, hash_tag or rules would move keys between shards; set allow_rehash "
        "if "
        "that is meant, or keep a moved server's old name");
  }
  placement_ = std::move(placement);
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
    if (server) retired_.emplace_back(std::move(server))->retire();
  }
  return changed;
}

size_t Shards::first_healthy() const {
  const auto healthy = std::ranges::find(servers_, false, &backend::Server::is_down);
  return healthy == servers_.end() ? 0 : healthy - servers_.begin();
}

void Shards::sweep() {
  std::erase_if(retired_, [](const auto& server) { return server->is_idle(); });
  for (const auto& server : servers_) server->sweep();
}

}  // namespace heatsink::routing
