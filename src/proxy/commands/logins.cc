#include "heatsink/proxy/commands/logins.h"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "heatsink/base/secret.h"
#include "heatsink/base/text.h"
#include "heatsink/net/tls.h"
#include "heatsink/report/overflows.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::proxy {
namespace {

// What Redis takes from a connection that hasn't logged in.
constexpr size_t kLongestCredential = 16384;
// Each time that heatsink finds the default user closed, Redis counts an error.
constexpr Seconds kClosedHolds{1};
constexpr std::string_view kWrongPassword =
    "-WRONGPASS invalid username-password pair or user is disabled.\r\n";
// This error names no backend, since the client hasn't logged in.
constexpr std::string_view kCannotGreet =
    "-ERR every backend is unavailable, so heatsink cannot tell whether you must log in\r\n";
constexpr std::string_view kProtected =
    "-DENIED heatsink is in protected mode, and its backend's default user needs no password. Give "
    "that user one, connect from heatsink's own host, or turn protected_mode off\r\n";

}  // namespace

Logins::Logins(net::Loop& loop, const config::Config& config, const routing::Topology& topology,
               routing::Inquiries& inquiries, const Clients& clients,
               report::ProxyCounters& counters)
    : loop_(loop),
      config_(config),
      topology_(topology),
      inquiries_(inquiries),
      clients_(clients),
      counters_(counters),
      alarm_(loop, [this] { send_due(); }) {}

void Logins::greet(Client& client) {
  if (config_.auth != config::Auth::kBackend) return;
  client.change_lane(client.lane().with_login(resp::Login::of_default_user()));
  if (loop_.now() < ask_again_at_) return finish_greeting(client);
  client.park(Client::kGreeting);
  awaiting_greeting_.push_back(client.id());
  ask_about_default_user();
}

// Asks in a way that needs no password: a wrong one would put an entry in Redis's ACL LOG.
void Logins::ask_about_default_user() {
  if (awaiting_greeting_.empty() || !topology_.is_located() || std::exchange(is_asking_, true))
    return;
  inquiries_.ask(
      [](const routing::Shard& shard, backend::Completion done) {
        shard.primary().logins().add(resp::command({"RESET"}) + resp::command({"HELLO"}), 1,
                                     std::move(done));
      },
      routing::Inquiries::Rounds::kOne,
      [this](const resp::Reply& reply) { on_word_of_default_user(reply); });
}

void Logins::on_word_of_default_user(const resp::Reply& reply) {
  is_asking_ = false;
  if (!reply.unanswered)
    default_user_is_open_ = !resp::is_error(reply.bytes) && reply.queuing_error == nullptr;
  if (default_user_is_open_)
    ask_again_at_ =
        loop_.now() + (*default_user_is_open_ ? Duration(Millis(config_.expire_ms)) : kClosedHolds);
  for (const uint64_t id : std::exchange(awaiting_greeting_, {})) {
    Client* client = clients_.find(id);
    if (client == nullptr) continue;
    client->wake(Client::kGreeting);
    if (default_user_is_open_) {
      finish_greeting(*client);
    } else {
      client->answer(kCannotGreet);
      client->quit();
    }
  }
}

void Logins::finish_greeting(Client& client) const {
  if (default_user_is_open_ != true) return;
  const bool has_certificate =
      client.stream().has_tls() && config_.tls_auth_clients == net::ClientCertificates::kYes;
  if (!config_.protected_mode || has_certificate || client.is_local()) return client.log_in();
  LOG_EVERY_T(WARNING, 10)
      << "refused a client at " << client.address()
      << ": protected_mode is on, and the backend's default user needs no password";
  client.answer(kProtected);
  client.quit();
}

void Logins::log_in(Client& client, const resp::Request& request,
                    std::optional<std::string_view> user, std::string_view password,
                    Client::AfterAnswer then) {
  const std::string name(user.value_or("default"));
  const bool is_for_backend = config_.auth == config::Auth::kBackend;
  const auto conclude = [this, name, is_for_backend, password = std::string(password),
                         then = std::move(then)](Client& asker, const resp::Request& again,
                                                 const resp::Reply& verdict) {
    if (verdict.bytes == resp::kOk) {
      asker.log_in();
      if (is_for_backend)
        asker.change_lane(asker.lane().with_login(resp::Login::of(name, password)));
    } else if (verdict.bytes.starts_with("-WRONGPASS")) {
      note_failure(asker, name);
    }
    then(asker, again, verdict);
  };
  if (!is_for_backend) return conclude(client, request, {check_own_password(user, password)});
  if (std::max(name.size(), password.size()) > kLongestCredential)
    return conclude(client, request, {kWrongPassword});

  const std::string address = client.address();
  const uint64_t source =
      hash_bytes(name, hash_bytes(address.substr(0, address.rfind(':')), seed_));
  const std::optional<Time> when = limiter_.admit(source, loop_.now());
  if (!when) {
    ++counters_.overflows[report::Overflow::kFailedLogins];
    return conclude(
        client, request,
        {"-ERR too many failed logins as this user from this host; try again shortly\r\n"});
  }
  ask_backend(user ? resp::command({"AUTH", name, password}) : resp::command({"AUTH", password}),
              source, *when, client.defer_until_answered(conclude));
}

std::string_view Logins::check_own_password(std::optional<std::string_view> user,
                                            std::string_view password) const {
  const bool takes_backends = config_.takes_backend_password();
  const config::Words known =
      takes_backends ? config::Words{config_.backend_password} : config_.passwords;
  if (!user && known.empty()) {
    return "-ERR AUTH <password> called without any password configured for the default user. Are "
           "you sure your configuration is correct?\r\n";
  }
  const bool is_right = known.empty() || std::ranges::count_if(known, [&](const std::string& one) {
                                           return is_same_secret(password, one);
                                         }) > 0;
  const bool is_user = !user || user == "default" ||
                       (takes_backends && !user->empty() && user == config_.backend_user);
  return is_right && is_user ? resp::kOk : kWrongPassword;
}

void Logins::ask_backend(std::string request, uint64_t source, Time when,
                         backend::Completion done) {
  const bool waits = when > loop_.now();
  backend::Completion send = [this, request = std::move(request), source, waits,
                              done = std::move(done)](const resp::Reply& go_ahead) mutable {
    if (go_ahead.unanswered) return std::move(done).answer(go_ahead);
    inquiries_.ask(
        [request](const routing::Shard& shard, backend::Completion answered) {
          shard.primary().logins().add(request, 0, std::move(answered));
        },
        routing::Inquiries::Rounds::kOne,
        [this, source, waits, done = std::move(done)](const resp::Reply& verdict) mutable {
          limiter_.on_outcome(source, verdict.bytes.starts_with("-WRONGPASS"), waits, loop_.now());
          std::move(done).answer(verdict);
        });
  };
  if (!waits) return std::move(send).answer({resp::kOk});
  slowed_.emplace(when, std::move(send));
  alarm_.ring_at(when);
}

void Logins::send_due() {
  while (!slowed_.empty() && slowed_.begin()->first <= loop_.now())
    std::move(slowed_.extract(slowed_.begin()).mapped()).answer({resp::kOk});
  if (!slowed_.empty()) alarm_.ring_at(slowed_.begin()->first);
}

void Logins::note_failure(const Client& client, std::string_view user) {
  ++counters_.failed_logins;
  // A name that is not known to be a user's may be a password, given in the wrong place.
  const bool may_show = user == "default" || resp::Login::is_known(user);
  LOG_EVERY_T(WARNING, 1) << "a client at " << client.address() << " failed to log in"
                          << (may_show ? " as \"" + printable(user, 64) + '"' : "") << "; "
                          << counters_.failed_logins << " logins have failed in all";
}

void Logins::tick() {
  ask_about_default_user();  // It may have had to wait for the topology.
  if (ended_.empty()) return;
  LOG_EVERY_T(WARNING, 1) << "a backend has ended a login of the user \""
                          << printable((*ended_.begin())->user, 64)
                          << "\", so the clients that gave it are closed";
  for (Client* client : clients_.all()) {
    if (ended_.contains(client->lane().login())) client->drain();
  }
  ended_.clear();
}

}  // namespace heatsink::proxy
