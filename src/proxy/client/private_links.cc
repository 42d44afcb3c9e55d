#include "heatsink/proxy/client/private_links.h"

#include <algorithm>

#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/client/feature.h"

namespace heatsink::proxy {

backend::Connection& PrivateLinks::connection(const routing::Shard& shard) {
  return connection_on(shard, client_.lane());
}

backend::Connection& PrivateLinks::connection_as_heatsink(const routing::Shard& shard) {
  return connection_on(
      shard, client_.lane().login() ? client_.lane().with_login(nullptr) : client_.lane());
}

backend::Connection& PrivateLinks::connection_on(const routing::Shard& shard,
                                                 const resp::Lane& lane) {
  for (const backend::Loan& loan : loans_) {
    if (&loan.server() == &shard.primary() && loan->lane().login() == lane.login()) return *loan;
  }
  return *loans_.emplace_back(shard.primary(), lane, static_cast<Listener&>(*this));
}

void PrivateLinks::before_request(backend::Connection& connection) {
  client_.features().tell(&Feature::before_request, connection);
}

bool PrivateLinks::may_follow_redirect() {
  client_.features().tell(&Feature::on_redirect);
  return !client_.is_killed() && !(client_.is_blocked() && client_.is_leaving());
}

void PrivateLinks::change_lane(const resp::Lane& lane) {
  for (const backend::Loan& loan : loans_)
    loan->change_lane(loan->lane().login() ? lane : lane.with_login(nullptr));
}

void PrivateLinks::give_back() {
  for (backend::Loan& loan : loans_) loan.give_back();
}

void PrivateLinks::hang_up() {
  spoil();
  for (const backend::Loan& loan : loans_) loan->hang_up();
}

void PrivateLinks::wind_down(Duration longest_stall) {
  spoil();
  for (const backend::Loan& loan : loans_) loan.server().wind_down(*loan, longest_stall);
}

void PrivateLinks::spoil() {
  for (backend::Loan& loan : loans_) loan.spoil();
}

bool PrivateLinks::are_current(const routing::Topology& topology) const {
  return std::ranges::all_of(
      loans_, [&](const backend::Loan& loan) { return topology.has(loan.server()); });
}

bool PrivateLinks::intercept(std::string_view message) {
  if (message.front() != '>') return false;
  client_.features().tell(&Feature::on_push, message);

  return true;
}

void PrivateLinks::on_lost(const backend::Failure& /*failure*/, bool had_requests) {
  client_.features().tell(&Feature::on_link_lost, had_requests);
}

Time PrivateLinks::last_active() const { return client_.last_active(); }

bool PrivateLinks::expects_blocking() const { return client_.is_blocked(); }

}  // namespace heatsink::proxy
