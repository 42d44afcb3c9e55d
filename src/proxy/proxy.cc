#include "heatsink/proxy/proxy.h"

#include <glog/logging.h>

#include "heatsink/base/error.h"

namespace heatsink::proxy {
namespace {

// On top of timeout_ms, so that a silent backend's errors still reach their clients.
constexpr Seconds kDrainGrace{1};

}  // namespace

Proxy::Proxy(net::Loop& loop, config::Config config, report::Exchange& exchange)
    : context_(loop, std::move(config)),
      reporter_(context_, exchange),
      listener_(std::in_place, loop, context_.config->listen,
                [this](net::Fd fd) { accept(std::move(fd)); }),
      ticker_(loop, [this] { tick(); }),
      drain_deadline_(loop, [this] { shut_down(); }) {
  ticker_.start_every(hot::kSliceLength);
}

void Proxy::accept(net::Fd fd) {
  const uint64_t id = ++context_.counters.clients_accepted;
  clients_.try_emplace(id, context_, id, std::move(fd), [this, id] { remove(id); });
  context_.counters.clients = clients_.size();
}

void Proxy::remove(uint64_t client_id) {
  clients_.erase(client_id);
  context_.counters.clients = clients_.size();
  if (!listener_ && clients_.empty()) context_.loop.stop();
}

void Proxy::tick() {
  context_.cache.advance(context_.loop.now());
  context_.shards.sweep();
  context_.scan_space.shrink();
  reporter_.tick();
}

void Proxy::reload(config::Source& source) {
  try {
    auto [next, warnings] = source.reload(config());
    apply(std::move(next));
    for (const std::string& warning : warnings) LOG(WARNING) << warning;
    ++context_.counters.reloads;
    LOG(INFO) << "reloaded the conf file";
  } catch (const Error& error) {
    ++context_.counters.reloads_refused;
    LOG(ERROR) << "reload refused, and nothing changed: " << error.what();
  }
  reporter_.hand_over();
}

void Proxy::apply(config::Config config) {
  // The one step that can fail comes first.
  if (context_.shards.reconfigure(config)) {
    context_.cache.on_topology_change();
    context_.highest_known_db = 0;
    for (auto& [id, client] : clients_) client.hold();
  }
  context_.cache.configure(config);
  context_.config = std::make_shared<const config::Config>(std::move(config));
}

void Proxy::shut_down() {
  if (!listener_) {
    LOG(WARNING) << "closing " << clients_.size() << " clients that have not had all their replies";
    context_.loop.stop();
    return;
  }
  listener_->accept_waiting();
  listener_.reset();
  LOG(INFO) << "shutting down, once " << clients_.size() << " clients have had their replies";
  for (auto& [id, client] : clients_) client.drain();
  drain_deadline_.start_after(Millis(config().timeout_ms) + kDrainGrace);
  if (clients_.empty()) context_.loop.stop();
}

}  // namespace heatsink::proxy
