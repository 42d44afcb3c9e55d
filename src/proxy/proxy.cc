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
      prewarmer_(context_),
      listener_(std::in_place, loop, context_.config->listen,
                [this](net::Fd fd) { accept(std::move(fd)); }),
      ticker_(loop, [this] { tick(); }),
      drain_deadline_(loop, [this] { shut_down(); }) {
  ticker_.start_every(hot::kSliceLength);
}

void Proxy::accept(net::Fd fd) {
  const uint64_t id = ++context_.counters.clients_accepted;
  context_.clients.emplace(id, std::make_unique<Client>(context_, id, std::move(fd)));
  context_.counters.clients = context_.clients.size();
}

void Proxy::tick() {
  context_.cache.advance(context_.loop.now());
  context_.shards.sweep(context_.cache.counters().entries > 0);
  context_.scan_space.shrink();
  reporter_.tick();
}

void Proxy::reload(config::Source& source) {
  try {
    auto [next, warnings] = source.reload(config());
    context_.reconfigure(std::move(next));
    prewarmer_.configure();
    for (const std::string& warning : warnings) LOG(WARNING) << warning;
    ++context_.counters.reloads;
    LOG(INFO) << "reloaded the conf file";
  } catch (const Error& error) {
    ++context_.counters.reloads_refused;
    LOG(ERROR) << "reload refused, and nothing changed: " << error.what();
  }
  reporter_.hand_over();
}

void Proxy::shut_down() {
  if (std::exchange(context_.draining, true)) {
    LOG(WARNING) << "closing " << context_.clients.size()
                 << " clients that have not had all their replies";
    context_.loop.stop();
    return;
  }
  listener_->accept_waiting(SOMAXCONN + 1);
  listener_.reset();
  LOG(INFO) << "shutting down, once " << context_.clients.size()
            << " clients have had their replies";
  for (const auto& [id, client] : context_.clients) client->drain();
  drain_deadline_.start_after(Millis(config().timeout_ms) + kDrainGrace);
  if (context_.clients.empty()) context_.loop.stop();
}

}  // namespace heatsink::proxy
