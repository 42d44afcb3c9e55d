#include "heatsink/proxy/proxy.h"

#include <glog/logging.h>
#include <sys/socket.h>

#include "heatsink/base/error.h"
#include "heatsink/base/hash.h"
#include "heatsink/base/time.h"
#include "heatsink/config/placement.h"
#include "heatsink/net/fd.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/proxy/commands/blocking.h"
#include "heatsink/proxy/usage_relay.h"
#include "heatsink/routing/topologies.h"
#include "heatsink/routing/topology/shard.h"

namespace heatsink::proxy {
namespace {

// Added to timeout_ms, so that a silent backend's errors still reach their clients.
constexpr Seconds kDrainGrace{1};

}  // namespace

Proxy::Proxy(net::Loop& loop, config::Config config, report::Exchange& exchange)
    : loop_(loop),
      config_(std::move(config)),
      topology_(routing::make_topology(loop, config_, *this)),
      backends_(*topology_, std::bind_front(&Proxy::edit_info, this)),
      data_alarm_(loop, [this] { data_.on_alarm(); }),
      data_(
          config_, backends_, loop.clock(), [this](Time time) { data_alarm_.ring_at(time); },
          counters_, random_seed()),
      facts_(*topology_),
      transactions_(config_, *topology_, data_, facts_, counters_),
      clients_({.loop = loop,
                .config = config_,
                .counters = counters_,
                .catalog = catalog_,
                .topology = *topology_,
                .data = data_}),
      balancer_door_(loop, config_, counters_),
      logins_(loop, config_, *topology_, inquiries_, clients_, counters_),
      rights_(loop, config_, inquiries_),
      dispatcher_({loop, config_, *topology_, data_, clients_, facts_, transactions_, fleet_,
                   logins_, rights_},
                  catalog_),
      upkeep_(loop, data_.cache(), exchange,
              [this](report::Snapshot& snapshot) { describe(snapshot); }),
      prewarmer_(loop, *topology_, catalog_, data_),
      ticker_(loop, [this] { tick(); }),
      tell_of_moves_(loop,
                     [this] {
                       for (Client* client : clients_.all())
                         client->features().tell(&Feature::on_keys_moved);
                     }),
      drain_deadline_(loop, [this] { end_drain(); }) {
  Commands& main = config_.present_as == config::PresentAs::kSentinel
                       ? static_cast<Commands&>(master_port_)
                       : dispatcher_;
  listen(config_.listen, false, main);
  listen(config_.tls_listen, true, main);
  for (const net::Address& address : config_.sentinel_listen)
    listen(address, config_.listen.empty(), sentinel_port_);
  listen(config_.replica_listen, config_.listen.empty(), replica_port_);
  catalog_.set_cacheable(config_.cache_commands);
  data_.requests().slow_log.identify_with(std::bind_front(&Proxy::identify, this));
  data_.cache().set_on_cached(std::bind_front(relay_usage, std::cref(*topology_)));
  data_.cache().set_is_cut_off([this](const hot::HotCommand& command) {
    return std::ranges::any_of(command.keys, [&](const std::string& key) {
      return topology_->shard_of(key, command.db).primary().is_down_or_silent();
    });
  });
  take_up_settings();
  upkeep_.hand_over();
  ticker_.start_every(hot::kSliceLength);
}

// What is in flight fails here, while the parts that wait for it are still whole.
Proxy::~Proxy() {
  data_.requests().slow_log.identify_with(nullptr);
  clients_.close_all();
  topology_->shut_down();
}

void Proxy::listen(const net::Address& address, bool with_tls, Commands& commands) {
  if (address.empty()) return;
  const net::ListenOptions options{config_.reuse_port, config_.unixsocketperm};
  listeners_.emplace_back(loop_, address, options, [this, with_tls, &commands](net::Fd fd) {
    const auto admit = [this, with_tls, &commands](net::Fd admitted,
                                                   std::unique_ptr<net::Relayed> relayed) {
      clients_.accept(std::move(admitted), with_tls ? config_.tls_for_clients : nullptr, commands,
                      std::move(relayed));
    };
    config_.proxy_protocol ? balancer_door_.receive(std::move(fd), admit)
                           : admit(std::move(fd), nullptr);
  });
}

void Proxy::tick() {
  clients_.tick(hot::kSliceLength);
  balancer_door_.tick();
  logins_.tick();
  rights_.tick();
  topology_->sweep(data_.cache().counters().entries > 0, clients_.last_input());
  data_.tick();
  upkeep_.tick();
}

void Proxy::reload(config::Source& source, const std::function<void(const std::string&)>& done) {
  config::Source::Reloaded reloaded;
  try {
    reloaded = source.reload(config_);
  } catch (const Error& error) {
    return done(refuse_reload(error.what()));
  }
  if (!routing::KeyCensus::is_needed(&config_, reloaded.config))
    return done(apply_reload(reloaded));
  census_.emplace(loop_, &config_, reloaded.config,
                  [this, reloaded, done](const std::string& objection) {
                    done(objection.empty() ? apply_reload(reloaded) : refuse_reload(objection));
                  });
}

std::string Proxy::apply_reload(const config::Source::Reloaded& reloaded) {
  try {
    reconfigure(reloaded.config);
  } catch (const Error& error) {
    return refuse_reload(error.what());
  }
  for (const std::string& warning : reloaded.warnings) LOG(WARNING) << warning;
  ++counters_.reloads;
  reload_error_.clear();
  LOG(INFO) << "reloaded the conf file";
  upkeep_.hand_over();
  return {};
}

std::string Proxy::refuse_reload(std::string_view reason) {
  ++counters_.reloads_refused;
  reload_error_ = printable(reason, 1024);
  LOG(ERROR) << "reload refused, and nothing changed: " << reason;
  upkeep_.hand_over();
  return reload_error_;
}

void Proxy::reconfigure(config::Config next) {
  topology_->reconfigure(next);  // The one step that can fail comes first.
  if (next.cache_commands != config_.cache_commands || next.prewarm != config_.prewarm) {
    catalog_.set_cacheable(next.cache_commands);
    data_.cache().demote_all();
  }
  config_ = std::move(next);
  data_.configure();
  take_up_settings();
}

void Proxy::take_up_settings() {
  config_for_stats_ = std::make_shared<const config::Config>(config_);
  placement_ = config::placement_fingerprint(config_);
  data_.leases().follow_servers(config_.health_check_ms > 0);
  clients_.configure();
  prewarmer_.configure(config_);
  if (config_.fleet_redis.empty()) {
    fleet_.reset();
    data_.loads().set_load_elsewhere([](uint64_t /*id*/) { return report::Load(); });
  } else if (!fleet_ || !fleet_->configure(config_)) {
    fleet_.emplace(
        loop_, config_, data_.cache(), data_.loads(),
        [this] { return data_.requests().meter.party_rows(); }, counters_);
  }
}

Duration Proxy::longest_stop() const {
  return Millis(config_.drain_ms + config_.timeout_ms) + kDrainGrace + kLongestStallAtShutdown;
}

void Proxy::stop() {
  if (std::exchange(is_stopping_, true) || config_.drain_ms == 0) return shut_down();
  LOG(INFO) << "no longer ready, but serving for another " << config_.drain_ms << " ms";
  upkeep_.hand_over();
  shut_down_later_.start_after(Millis(config_.drain_ms));
}

void Proxy::shut_down() {
  shut_down_later_.cancel();
  if (clients_.is_draining()) {
    LOG(WARNING) << "closing " << clients_.size() << " clients that have not had all their replies";
    return loop_.stop();
  }
  for (; !listeners_.empty(); listeners_.pop_front())
    listeners_.front().accept_waiting(SOMAXCONN + 1);
  balancer_door_.close_all();
  LOG(INFO) << "shutting down, once " << clients_.size() << " clients have had their replies";
  clients_.drain();
  data_.leases().retire();
  upkeep_.hand_over();  // So that /readyz says so at once.
  drain_deadline_.start_after(Millis(config_.timeout_ms) + kDrainGrace);
  give_up_at_ = loop_.now() + kLongestStallAtShutdown;
}

// A blocked client's wait has a limit of its own. Exiting before that could lose the job that it
// pops.
void Proxy::end_drain() {
  const auto may_get_a_job = [](const Client* client) {
    return client->is_blocked() && !client->has_hung_up();
  };
  std::ranges::any_of(clients_.all(), may_get_a_job) && loop_.now() < give_up_at_
      ? drain_deadline_.start_after(hot::kSliceLength)
      : shut_down();
}

bool Proxy::has_clients_of(const std::shared_ptr<const resp::Login>& login) const {
  return std::ranges::any_of(clients_.all(),
                             [&](const Client* client) { return client->lane().login() == login; });
}

void Proxy::on_changed(std::optional<std::string_view> key) {
  key ? data_.cache().invalidate(*key, loop_.now()) : data_.cache().invalidate_all(loop_.now());
}

void Proxy::on_disconnected() {
  data_.on_break();
  facts_.forget();
}

void Proxy::on_servers_changed(routing::Topology::Change change) {
  ++counters_.topology_changes;
  data_.cache().on_topology_change();
  data_.leases().follow_servers(config_.health_check_ms > 0);
  on_disconnected();
  facts_.forget_databases();
  for (Client* client : clients_.all()) client->on_servers_changed(change);
}

void Proxy::on_keys_moved(size_t group) {
  data_.cache().on_keys_moved(group);
  data_.leases().on_keys_moved(group);
  tell_of_moves_.trigger();
}

}  // namespace heatsink::proxy
