

#include "heatsink/routing/cluster/cluster_watch.h"

#include <glog/logging.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/observer.h"
#include "heatsink/backend/connection/target.h"
#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::routing {
namespace {

constexpr Millis kClusterTick{50};
constexpr Millis kQuestionPeriod{500};
// Epochs only grow, unless the cluster was built anew. After this many older views in a row, that
// is assumed.
constexpr size_t kOlderViewsToBelieve = 10;

}  // namespace

ClusterWatch::ClusterWatch(net::Loop& loop, const config::Config& config,
                           std::function<void()> on_news)
    : loop_(loop),
      on_news_(std::move(on_news)),
      timer_(loop, [this] { tick(); }),
      news_(loop, [this] { take_news(); }) {
  configure(config);
  timer_.start_every(kClusterTick);
  seeds_silent_ = seeds_.size();
  for (const auto& seed : seeds_) ask(*seed);
}

void ClusterWatch::configure(const config::Config& config) {
  std::vector<net::Address> seeds;
  bool any_is_known = !view_.has_slots();
  for (const config::Backend& backend : config.backends) {
    const net::Address& seed = seeds.emplace_back(backend.address);
    any_is_known |= view_.find(seed.host + ':' + std::to_string(seed.port), seed).node != nullptr ||
                    std::ranges::count(config_.backends, seed, &config::Backend::address) > 0;
  }
  if (!any_is_known && !config.allow_rehash) {
    throw Error(
        "none of these backends is known to be of the cluster in use; keep one that is, or set "
        "allow_rehash to move to another cluster");
  }
  config_ = config;
  if (!any_is_known) {
    trusts_only_seeds_ = true;
    nodes_.clear();
    next_view_.reset();
  }
  set_servers(seeds_, seeds, "cluster seed");
  hurry();
}

void ClusterWatch::set_servers(Servers& servers, const std::vector<net::Address>& addresses,
                               std::string_view kind) {
  std::vector<backend::Target> targets;
  for (const net::Address& address : addresses)
    targets.emplace_back(config_, "", address).kind = kind;
  backend::keep_or_replace(servers, targets, loop_, backend::no_observer());
}

void ClusterWatch::tick() {
  if (loop_.now() < next_question_ || seeds_silent_ > 0) return;
  if (!nodes_.empty()) ask(*nodes_[turn_ % nodes_.size()]);
  if (questions_without_view_++ >= nodes_.size()) ask(*seeds_[turn_ % seeds_.size()]);
  ++turn_;
}

void ClusterWatch::ask(backend::Server& server) {
  backend::Connection& control = server.control();
  if (control.in_flight() > 0) return;
  const auto slots = std::make_shared<std::string>();
  control.send([slots](const resp::Reply& reply) { *slots = reply.bytes; })
      .append(resp::command({"CLUSTER", "SLOTS"}));
  control
      .send([this, &server, slots](const resp::Reply& reply) { on_answer(server, *slots, reply); })
      .append(resp::command({"CLUSTER", "NODES"}));
}

void ClusterWatch::on_answer(const backend::Server& server, std::string_view slots,
                             const resp::Reply& nodes) {
  ClusterView view = ClusterView::parse(resp::text_in(nodes.bytes), slots, server.target().address);
  if (!view.has_slots()) {
    if (view_.has_slots()) return;
    obstacle_ = concat({"no seed has described it; ", server.description(), ": ",
                        resp::is_error(nodes.bytes) ? printable(resp::first_line(nodes.bytes), 256)
                                                    : "no slot is assigned"});
    if (seeds_silent_ > 0 && --seeds_silent_ == 0)
      LOG(WARNING) << "the cluster is unavailable: " << obstacle_;
    if (seeds_silent_ == 0) news_.trigger();
    return;
  }
  const int64_t newest = next_view_ ? next_view_->epoch : view_.epoch;
  if (!std::exchange(trusts_only_seeds_, false) && view.epoch < newest &&
      ++older_views_ < kOlderViewsToBelieve + nodes_.size())
    return;
  older_views_ = questions_without_view_ = seeds_silent_ = 0;
  next_question_ = loop_.now() + kQuestionPeriod;
  next_view_ = std::move(view);
  news_.trigger();
}

void ClusterWatch::take_news() {
  if (next_view_) {
    view_ = *std::exchange(next_view_, std::nullopt);
    std::vector<net::Address> alive;
    for (const ClusterView::Node& node : view_.nodes) {
      if (!node.failed) alive.push_back(node.address);
    }
    set_servers(nodes_, alive, "cluster node");
  }
  on_news_();
}

}  // namespace heatsink::routing
