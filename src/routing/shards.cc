#include "heatsink/routing/shards.h"

#include <algorithm>

#include "heatsink/base/error.h"

namespace heatsink::routing {

Shards::Shards(net::Loop& loop, const config::Config& config, backend::Observer& observer)
    : loop_(loop), observer_(observer), placement_(config) {
  adopt_servers(config);
}

Shards::Change Shards::reconfigure(config::Config config) {
  // Cursors, watches and keyless scripts go by a shard's number, whatever the order in the file.
  std::ranges::stable_sort(config.backends, {}, [this](const config::Backend& backend) {
    return std::ranges::find(ring_names_, backend.ring_name()) - ring_names_.begin();
  });
  Placement placement(config);
  const bool keys_move = !placement.places_keys_like(placement_);
  if (keys_move && !config.allow_rehash) {
    throw Error(
        "this edit of backends, hash_tag or rules would move keys between shards; set allow_rehash "
        "if "
        "that is meant, or keep a moved server's old name");
  }
  placement_ = std::move(placement);
  const bool new_servers = adopt_servers(config);
  if (keys_move) return Change::kKeysMoved;
  return new_servers ? Change::kNewConnections : Change::kNone;
}

// Returns whether any server is new.
bool Shards::adopt_servers(const config::Config& config) {
  std::vector<std::unique_ptr<backend::Server>> old = std::exchange(servers_, {});
  bool changed = false;
  ring_names_.clear();
  for (const config::Backend& backend : config.backends) {
    ring_names_.push_back(backend.ring_name());
    const backend::Target target{backend.name.empty() ? backend.address.text : backend.name,
                                 backend.address, config.backend_user, config.backend_password};
    const auto same = std::ranges::find_if(
        old, [&](const auto& server) { return server && server->target().is_like(target); });
    changed = changed || same == old.end();
    servers_.push_back(same != old.end()
                           ? std::move(*same)
                           : std::make_unique<backend::Server>(loop_, target, observer_));
    servers_.back()->update(target, Millis(config.timeout_ms));
    servers_.back()->changes().set_enabled(config.tracking && config.cache_count > 0);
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

void Shards::sweep(bool anything_is_cached) {
  std::erase_if(retired_, [](const auto& server) { return server->is_idle(); });
  for (const auto& server : servers_) server->sweep(anything_is_cached);
}

}  // namespace heatsink::routing
