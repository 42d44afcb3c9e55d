#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/backend/completion.h"
#include "heatsink/base/hash.h"
#include "heatsink/base/time.h"
#include "heatsink/config/config.h"
#include "heatsink/net/alarm.h"
#include "heatsink/net/loop.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/client/clients.h"
#include "heatsink/proxy/commands/login_limiter.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/login.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/fanout/inquiries.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// Decides who a client is: by heatsink's own passwords or, with `auth: "backend"`, by asking a
// backend. The user is then part of the client's lane, so Redis itself checks each request.
class Logins {
 public:
  Logins(net::Loop& loop, const config::Config& config, const routing::Topology& topology,
         routing::Inquiries& inquiries, const Clients& clients, report::ProxyCounters& counters);

  // For a client that is new or has been reset. The client becomes the backend's default user, if
  // that user needs no password.
  void greet(Client& client);
  // Nothing may be in flight for the client. Calls `then` with OK once it is logged in, or with an
  // error. Without a user, it is AUTH's short form.
  void log_in(Client& client, const resp::Request& request, std::optional<std::string_view> user,
              std::string_view password, Client::AfterAnswer then);
  // Has the login's clients closed, as Redis closes those of a user that is deleted.
  void on_ended(const std::shared_ptr<const resp::Login>& login) { ended_.insert(login); }
  void tick();

 private:
  std::string_view check_own_password(std::optional<std::string_view> user,
                                      std::string_view password) const;
  void ask_backend(std::string request, uint64_t source, Time when, backend::Completion done);
  void send_due();
  void note_failure(const Client& client, std::string_view user);
  void ask_about_default_user();
  void on_word_of_default_user(const resp::Reply& reply);
  void finish_greeting(Client& client) const;

  net::Loop& loop_;
  const config::Config& config_;
  const routing::Topology& topology_;
  routing::Inquiries& inquiries_;
  const Clients& clients_;
  report::ProxyCounters& counters_;
  LoginLimiter limiter_;
  uint64_t seed_ = random_seed();
  std::set<std::shared_ptr<const resp::Login>> ended_;
  std::optional<bool> default_user_is_open_;
  Time ask_again_at_;
  bool is_asking_ = false;
  std::vector<uint64_t> awaiting_greeting_;
  net::Alarm alarm_;
  std::multimap<Time, backend::Completion> slowed_;  // Each sends its login when it is answered OK.
};

}  // namespace heatsink::proxy
