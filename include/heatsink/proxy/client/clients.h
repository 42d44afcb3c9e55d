#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "heatsink/base/time.h"
#include "heatsink/net/fd.h"
#include "heatsink/net/tls.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/report/overflows.h"

namespace heatsink::proxy {

// Owns the clients, and holds them to the limits on their number and their memory.
class Clients {
 public:
  explicit Clients(ClientServices services);
  Clients(const Clients&) = delete;
  Clients& operator=(const Clients&) = delete;
  ~Clients() = default;

  // Takes up the settings in force.
  void configure();
  void accept(net::Fd fd, const net::TlsContext& tls, Commands& commands,
              std::unique_ptr<net::Relayed> relayed = nullptr);
  // Call it once in each `period`.
  void tick(Duration period);
  // Each client closes once the requests that have arrived are answered. The loop ends with the
  // last.
  void drain();
  // Destroys all clients. The table is emptied first, so that none finds another while it is being
  // destroyed.
  void close_all() { std::exchange(by_id_, {}); }

  // Null if there is no such client, or it is being closed.
  Client* find(uint64_t id) const;
  // In the order that they connected.
  std::vector<Client*> all() const;
  size_t size() const { return by_id_.size(); }
  bool is_draining() const { return services_.draining; }
  Time last_input() const { return services_.last_input; }
  size_t misses_waiting() const { return services_.rebuilds ? services_.rebuilds->waiting() : 0; }
  std::vector<report::QuotaStatus> quota_status() const {
    return services_.quotas ? services_.quotas->status() : std::vector<report::QuotaStatus>();
  }

 private:
  void destroy(Client& client);
  void enforce_limits(Client& client);
  void cut_short(Client& client, report::Overflow which, std::string_view reason);
  void free_memory();

  ClientServices services_;
  std::map<uint64_t, std::unique_ptr<Client>> by_id_;
  std::vector<uint64_t> being_refused_;  // Clients that connected beyond maxclients.
  uint64_t evicted_ = 0;                 // The last client that was closed for its memory.
};

}  // namespace heatsink::proxy
