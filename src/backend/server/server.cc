#include "heatsink/backend/server/server.h"

#include <map>
#include <string_view>

#include "heatsink/backend/connection/failure.h"
#include "heatsink/report/overflows.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::backend {
namespace {

using report::BackendState;

constexpr size_t kMaxSpare = 256;
constexpr Seconds kSpareLifetime{10};
constexpr Seconds kProbePeriod{1};

// HELLO is the one way to ask that every user is allowed.
constexpr std::string_view kHelloRequest = "*1\r\n$5\r\nHELLO\r\n";

bool says_master(std::string_view hello) {
  return hello.find("\r\nrole\r\n$6\r\nmaster\r\n") != std::string_view::npos;
}

}  // namespace

Server::Server(net::Loop& loop, Target target, Observer& observer)
    : Peer(loop, std::move(target), observer),
      controls_{Connection(*this, resp::Lane(), Role::kControl),
                Connection(*this, resp::Lane(0, resp::Protocol::kResp3), Role::kControl)},
      changes_(*this),
      probe_(*this, resp::Lane(), Role::kProbe),
      logins_(*this),
      health_(*this, [this] { mark_up(); }) {}

template <typename Visit>
void Server::for_each_connection(Visit visit) {
  for (Connection& control : controls_) visit(control);
  visit(changes_.connection());
  visit(probe_);
  visit(logins_.connection());
  visit(health_.connection());
  for (const auto& connection : shared_) visit(*connection);
  for (const auto& [address, connection] : lent_) visit(*connection);
  for (const Spare& spare : spare_) visit(*spare.connection);
  for (const auto& connection : ending_) visit(*connection);
}

Server::~Server() { cut_off("heatsink is shutting down"); }

void Server::update(Target target) {
  if (target.user != target_.user || target.password != target_.password) health_.doubt_login();
  const bool was_unknown = std::exchange(target_, std::move(target)).address.empty();
  changes_.set_enabled(target_.tracks_changes);
  if (!was_unknown) return;
  for_each_connection([](Connection& connection) { connection.connect_soon(); });
}

void Server::cut_off(const std::string& reason) {
  target_.obstacle = reason;
  std::vector<Connection*> all;  // Answering may lend and return connections.
  for_each_connection([&](Connection& connection) { all.push_back(&connection); });
  for (Connection* connection : all) connection->fail(Failure::closed_here(reason));
}

Connection& Server::make_shared(const resp::Lane& lane) {
  by_lane_.resize(std::max<size_t>(by_lane_.size(), lane.number() + 1));
  return *(
      by_lane_[lane.number()] =
          shared_.emplace_back(std::make_unique<Connection>(*this, lane, Role::kShared)).get());
}

[[gnu::noinline]] Connection& Server::add_shared(const resp::Lane& lane) {
  const bool has_room = !lane.login() || idle_since(lane) || make_room_for_user();
  Connection& added = make_shared(lane);
  if (!has_room) {
    added.refuse("max_user_connections are in use by other users' requests");
    observer_.on_overflow(report::Overflow::kUserConnections);
  } else if (lane.track() != resp::Track::kAside) {
    if (lane.login()) open_all_tracks(lane);
    if (!lane.login() && std::ranges::count(new_lanes_, lane) == 0) new_lanes_.push_back(lane);
  }
  return added;
}

// Redis may reach maxclients or withdraw a password at any time, and then serves only the
// connections that are open.
void Server::open_all_tracks(const resp::Lane& lane) {
  using enum resp::Track;
  for (const resp::Track track : {kReads, kWrites, kMixed}) {
    if (find_shared(lane.on(track)) == nullptr) make_shared(lane.on(track)).open_ahead();
  }
}

std::optional<Time> Server::idle_since(const resp::Lane& lane) const {
  std::optional<Time> latest;
  for (uint32_t track = 0; track < resp::kTracks; ++track) {
    const Connection* known = find_shared(lane.on(static_cast<resp::Track>(track)));
    if (known != nullptr && !known->is_refused())
      latest = std::max(latest.value_or(Time()), known->idle_since());
  }
  return latest;
}

// A lane's connections count as one, and are closed together.
bool Server::make_room_for_user() {
  std::map<uint32_t, Time> lanes;
  const auto id_of = [](const Connection& one) {
    return one.lane().on(resp::Track::kAside).number();
  };
  for (const auto& connection : shared_) {
    if (connection->lane().login() && !connection->is_refused())
      lanes[id_of(*connection)] = *idle_since(connection->lane());
  }
  if (lanes.size() < target_.max_user_connections) return true;
  const auto idlest = std::ranges::min_element(lanes, {}, &decltype(lanes)::value_type::second);
  if (idlest == lanes.end() || idlest->second == Time::max()) return false;
  for (auto& connection : shared_) {
    if (id_of(*connection) == idlest->first) end_shared(connection);
  }
  std::erase(shared_, nullptr);
  return true;
}

void Server::end_shared(std::unique_ptr<Connection>& connection) {
  by_lane_[connection->lane().number()] = nullptr;
  end(std::move(connection));
}

Connection& Server::lend(const resp::Lane& of_client) {
  const resp::Lane lane = of_client.on(resp::Track::kMixed);
  const bool is_over_limit = lent_.size() >= target_.max_private_connections;
  const auto found = std::find_if(spare_.rbegin(), spare_.rend(), [&](const Spare& spare) {
    return spare.connection->lane() == lane;
  });
  std::unique_ptr<Connection> connection;
  if (is_over_limit || found == spare_.rend()) {
    connection = std::make_unique<Connection>(*this, lane, Role::kPrivate);
  } else {
    connection = std::move(found->connection);
    spare_.erase(std::next(found).base());
    connection->recheck_if_idle();
  }
  if (is_over_limit) {
    connection->refuse(
        "max_private_connections are in use by clients that block, watch or subscribe");
    observer_.on_overflow(report::Overflow::kPrivateConnections);
  }
  const Connection* address = connection.get();
  return *(lent_[address] = std::move(connection));
}

void Server::take_back(Connection& connection, bool may_be_reused) {
  std::unique_ptr<Connection> owned = std::move(lent_.extract(&connection).mapped());
  unblocker_.remove(connection);
  if (may_be_reused && connection.is_reusable() && spare_.size() < kMaxSpare) {
    spare_.push_back({std::move(owned), loop_.now()});
  } else {
    end(std::move(owned));
  }
}

void Server::end(std::unique_ptr<Connection> connection) {
  connection->hang_up();
  ending_.push_back(std::move(connection));
}

void Server::wind_down(Connection& lent, Duration longest_stall) {
  // Once the address has moved, CLIENT UNBLOCK could reach another server's client.
  const bool blocks = lent.in_flight() > 0 && lent.listener()->expects_blocking() && !has_moved();
  blocks ? unblocker_.add(lent, longest_stall) : lent.hang_up();
}

// Redis keeps a connection logged in when its password is withdrawn, and closes it when its user is
// deleted or killed. So an open connection shows that Redis would still serve the login's clients.
bool Server::is_logged_in(const std::shared_ptr<const resp::Login>& login) {
  bool found = false;
  for_each_connection([&](const Connection& connection) {
    found |= connection.is_open() && connection.lane().login() == login;
  });
  return found;
}

std::shared_ptr<const resp::Login> Server::stand_in_for(
    const std::shared_ptr<const resp::Login>& login) {
  std::shared_ptr<const resp::Login> sibling = login->sibling();
  return sibling && is_logged_in(login) ? sibling : nullptr;
}

// Without one of its shared connections, a login's clients would be half served for ever.
void Server::on_login_refused(const std::shared_ptr<const resp::Login>& login, Role role) {
  const auto has_open = [&](resp::Track track) {
    return std::ranges::any_of(shared_, [&](const auto& one) {
      return one->is_open() && one->lane().login() == login && one->lane().track() == track;
    });
  };
  using enum resp::Track;
  const bool lacks_track =
      role == Role::kShared && !std::ranges::all_of(std::array{kReads, kWrites, kMixed}, has_open);
  if (cut_logins_.contains(login) && (lacks_track || !is_logged_in(login)))
    observer_.on_login_ended(login);
}

void Server::retire() {
  for (const auto& [address, connection] : lent_) wind_down(*connection);
}

void Server::sweep(bool anything_is_cached, Time last_client_input) {
  for (const auto& lane : shared_) {
    lane->identify_if_due();
    lane->keep_alive(last_client_input);
  }
  logins_.connection().keep_alive(last_client_input);
  if (!has_lasting_connection()) control().keep_alive(last_client_input);
  for (const auto& [address, connection] : lent_)
    connection->keep_alive(connection->listener()->last_active());

  if (has_shared_connection() || changes_.connection().is_open()) changes_.start();
  const bool is_checked = target_.health_check_period != Duration::zero() && aside().is_open();
  if (target_.holds_data && (is_checked || (anything_is_cached && has_shared_connection())))
    vitals_.refresh(loop_.now() - last_client_input < Seconds(1));
  std::erase_if(cut_logins_, [](const auto& login) { return login.expired(); });
  while (!spare_.empty() && loop_.now() - spare_.front().since > kSpareLifetime) {
    end(std::move(spare_.front().connection));
    spare_.erase(spare_.begin());
  }
  // With no connection left, a restart would pass unnoticed.
  if (in_touch_ && open_connections_ == 0) report_disconnection();

  health_.tick(std::ranges::any_of(shared_, &Connection::is_open));

  count_reads_past_writes();
  for (auto& shared : shared_) {
    const bool is_idle_user =
        shared->lane().login() &&
        (shared->is_refused() ? shared->in_flight() == 0
                              : idle_since(shared->lane()) <= loop_.now() - target_.user_idle_time);
    // While a password is being rotated, a connection that was closed might not open again.
    const auto is_irreplaceable = [&, &login = shared->lane().login()] {
      return shared->is_open() && login->sibling() && observer_.has_clients_of(login);
    };
    if ((is_idle_user && !is_irreplaceable()) || shared->is_spent()) end_shared(shared);
  }
  std::erase(shared_, nullptr);
  std::erase_if(ending_, [this](const auto& ended) {
    if (ended->in_flight() == 0) status_.requests += ended->requests();
    return ended->in_flight() == 0;
  });
}

void Server::count_reads_past_writes() {
  uint64_t reads = 0;
  bool is_stuck = false;
  for (const auto& shared : shared_) {
    const bool is_for_reads = shared->lane().track() == resp::Track::kReads;
    reads += is_for_reads ? shared->requests() - shared->in_flight() : 0;
    is_stuck |= !is_for_reads && shared->silent_since() < last_sweep_;
  }
  if (is_stuck && reads > reads_at_last_sweep_)
    observer_.on_reads_passed_writes(reads - reads_at_last_sweep_);
  reads_at_last_sweep_ = reads;
  last_sweep_ = loop_.now();
}

// A script can forge the error, so the server is asked before anything is concluded.
[[gnu::noinline]] void Server::on_replica_error(Connection& connection) {
  if (!target_.holds_data || has_moved() || loop_.now() < next_probe_) return;
  next_probe_ = loop_.now() + kProbePeriod;
  const auto on_hello = [this](const resp::Reply& reply) {
    if (!resp::is_error(reply.bytes) && !says_master(reply.bytes)) probe_address();
  };
  connection.send(on_hello).append(kHelloRequest);
}

// The open connections are to a replica. If a new one finds a master, the address has moved.
void Server::probe_address() {
  if (probe_.in_flight() > 0) return;
  const auto on_hello = [this](const resp::Reply& reply) {
    if (says_master(reply.bytes) && (run_id_.empty() || probe_.run_id() != run_id_))
      on_address_moved();
    probe_.hang_up();
  };
  probe_.send(on_hello).append(kHelloRequest);
}

void Server::on_address_moved() {
  Peer::on_address_moved();
  changes_.set_enabled(false);
}

bool Server::is_down_or_silent() {
  const auto is_silent = [since = loop().now() - Millis(100)](const auto& connection) {
    return connection->silent_since() < since;
  };
  return is_down() || health_.is_refused() || is_silent(&aside()) ||
         std::ranges::any_of(shared_, is_silent);
}

bool Server::is_idle() {
  size_t in_flight = 0;
  for_each_connection([&](const Connection& connection) { in_flight += connection.in_flight(); });
  return in_flight == 0 && lent_.empty();
}

void Server::read_status(report::BackendStatus& status) {
  status = status_;
  status.name = target_.name;
  status.address = target_.address.text;
  if (!target_.obstacle.empty()) status.last_error = target_.obstacle;
  if (is_down()) status.state = BackendState::kDown;
  status.tracking = changes_.is_on();
  status.lacks_tracking = changes_.is_enabled() && !changes_.is_on() && has_shared_connection();
  status.tracking_error = changes_.refusal();
  status.lent = lent_.size();
  for_each_connection([&](const Connection& connection) {
    if (&connection == &health_.connection()) return;
    status.connections += connection.is_open() ? 1 : 0;
    if (&connection == &changes_.connection()) return;  // Upkeep, not load.
    status.in_flight += connection.in_flight();
    status.requests += connection.requests();
  });
  health_.describe(status);
  vitals_.describe(status);
}

void Server::on_working() {
  Peer::on_working();
  std::erase_if(new_lanes_, [this](const resp::Lane& lane) {
    const Connection* first = find_shared(lane);
    if (first != nullptr && first->is_open()) open_all_tracks(lane);
    return first == nullptr || first->is_open();
  });
  if (!shared_.empty() || changes_.connection().is_open()) changes_.start();
  // heatsink closes private connections, and those of users, when they are idle. If none were left,
  // a restart could pass unnoticed, and WAIT would have to doubt every client's writes.
  const bool serves_clients = target_.holds_data && !(lent_.empty() && shared_.empty());
  const bool is_opening_one = std::ranges::any_of(
      shared_, [](const auto& one) { return one->in_flight() > 0 && !one->lane().login(); });
  if (serves_clients && !has_lasting_connection() && !is_opening_one && !control().is_open())
    control().open_ahead();
}

bool Server::has_lasting_connection() const {
  return std::ranges::any_of(
      shared_, [](const auto& one) { return one->is_open() && !one->lane().login(); });
}

Servers keep_or_replace(Servers& servers, const std::vector<Target>& targets, net::Loop& loop,
                        Observer& observer) {
  Servers old = std::exchange(servers, {});
  for (const Target& target : targets) {
    const auto same = std::ranges::find_if(old, [&](const auto& server) {
      return server && !server->has_moved() && server->target().is_like(target);
    });
    servers.push_back(same != old.end() ? std::move(*same)
                                        : std::make_unique<Server>(loop, target, observer));
    servers.back()->update(target);
  }
  std::erase(old, nullptr);
  return old;
}

}  // namespace heatsink::backend
