#include "heatsink/proxy/client/clients.h"

#include <glog/logging.h>

#include <algorithm>

#include "heatsink/base/pool.h"
#include "heatsink/base/text.h"
#include "heatsink/config/config.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/encode.h"

namespace heatsink::proxy {
namespace {

using report::Overflow;

// Telling a client why it is refused takes a turn or, with TLS, a handshake. Beyond this many,
// clients are closed unanswered.
constexpr int64_t kMostBeingRefused = 512;
// A client that holds less than this is never closed for what all clients hold together.
constexpr size_t kNotableBytes = size_t{256} << 10;

size_t bytes_held_by(Client* client) {
  return client->stream().input_size() + client->replies().unread_bytes() +
         client->features().bytes_held();
}

}  // namespace

Clients::Clients(ClientServices services) : services_(std::move(services)) {
  services_.enforce_limits = [this](Client& client) { enforce_limits(client); };
  services_.destroy = [this](Client& client) { destroy(client); };
  configure();
}

void Clients::configure() {
  services_.scan_space.max_bulk_bytes = services_.config.proto_max_bulk_len;
  services_.scan_space.max_request_bytes = services_.config.max_request_bytes;
  services_.scan_space.max_arguments = services_.config.max_arguments;

  const std::vector<config::Quota>& quotas = services_.config.quotas;
  const bool waits_for_rebuilds = services_.config.waits_for_rebuilds();
  services_.screens_requests = waits_for_rebuilds || !quotas.empty();
  if (waits_for_rebuilds && !services_.rebuilds)
    services_.rebuilds = std::make_unique<Rebuilds>(services_.loop, services_.catalog,
                                                    services_.data, services_.counters);
  if (services_.rebuilds) services_.rebuilds->configure();
  if (services_.quotas ? services_.quotas->has(quotas) : quotas.empty()) return;
  for (const auto& [id, client] : by_id_) client->forget_sender();
  services_.quotas = quotas.empty()
                         ? nullptr
                         : std::make_unique<Quotas>(services_.loop, quotas, services_.counters);
  if (services_.quotas && services_.draining) services_.quotas->stop_pacing();
}

void Clients::accept(net::Fd fd, const net::TlsContext& tls, Commands& commands,
                     std::unique_ptr<net::Relayed> relayed) {
  report::ProxyCounters& counters = services_.counters;
  const int64_t surplus = std::ssize(by_id_) - services_.config.maxclients;
  if (surplus >= 0) ++counters.overflows[Overflow::kClients];
  if (surplus >= kMostBeingRefused) return;

  const uint64_t id = ++counters.clients_accepted;
  const auto& client = by_id_[id] =
      std::make_unique<Client>(services_, commands, id, std::move(fd), tls, std::move(relayed));
  counters.clients = by_id_.size();
  if (surplus < 0) return commands.greet(*client);
  client->answer("-ERR max number of clients reached\r\n");
  client->quit();
  being_refused_.push_back(id);
}

// A TLS peer cannot be told why it is refused until it finishes its handshake, and until then it
// counts against maxclients. It is closed at the last tick before timeout_ms has passed.
void Clients::tick(Duration period) {
  std::erase_if(being_refused_, [this](uint64_t id) { return find(id) == nullptr; });
  for (const uint64_t id : being_refused_) {
    if (find(id)->age() + period >= Millis(services_.config.timeout_ms)) find(id)->kill();
  }
  services_.scan_space.shrink();
  if (services_.quotas) services_.quotas->close_excess_leavers(services_.config.maxclients);
}

void Clients::drain() {
  services_.draining = true;
  if (services_.quotas) services_.quotas->stop_pacing();
  for (Client* client : all()) client->drain();
  if (by_id_.empty()) services_.loop.stop();
}

Client* Clients::find(uint64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() || found->second->is_killed() ? nullptr : found->second.get();
}

std::vector<Client*> Clients::all() const {
  std::vector<Client*> all;
  all.reserve(by_id_.size());
  for (const auto& [id, client] : by_id_) all.push_back(client.get());
  return all;
}

void Clients::destroy(Client& client) {
  by_id_.extract(client.id());
  services_.counters.clients = by_id_.size();
  if (services_.draining && by_id_.empty()) services_.loop.stop();
}

// Ends a client that holds too much or, if all together do, the one that holds most.
void Clients::enforce_limits(Client& client) {
  const config::Config& config = services_.config;
  const auto input = static_cast<int64_t>(client.takes_input() ? client.stream().input_size() : 0);
  if (client.needs_auth() && input > config.max_bytes_before_auth) {
    ++services_.counters.overflows[Overflow::kBeforeAuth];
    cut_short(client, Overflow::kClientInput, "it sent more than max_bytes_before_auth");
  } else if (input > config.client_query_buffer_limit) {
    cut_short(client, Overflow::kClientInput,
              "more than client_query_buffer_limit of its input is waiting");
  } else if (static_cast<int64_t>(client.replies().unread_bytes()) >
             config.client_output_buffer_limit) {
    cut_short(client, Overflow::kClientOutput,
              "more than client_output_buffer_limit of its replies is unread");
    client.evict();
  }
  if (bytes_held_by(&client) >= kNotableBytes &&
      Pool::held_bytes() > config.maxmemory_clients + services_.data.cache().counters().bytes)
    free_memory();
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the counters.
void Clients::cut_short(Client& client, Overflow which, std::string_view reason) {
  ++services_.counters.overflows[which];
  LOG_EVERY_T(WARNING, 1) << "closing client " << client.id() << " at " << client.address() << ": "
                          << reason;
  client.answer(resp::error(concat({"ERR closing this connection: ", reason})));
  client.quit();
}

void Clients::free_memory() {
  const auto evicted = by_id_.find(evicted_);
  if (evicted != by_id_.end() && bytes_held_by(evicted->second.get()) >= kNotableBytes)
    return;  // Its input is about to be freed.
  Client* largest = std::ranges::max(all(), {}, bytes_held_by);
  if (bytes_held_by(largest) < kNotableBytes) return;
  evicted_ = largest->id();
  cut_short(*largest, Overflow::kClientMemory,
            "clients hold more than maxmemory_clients, and this one most");
  largest->evict();
}

}  // namespace heatsink::proxy
