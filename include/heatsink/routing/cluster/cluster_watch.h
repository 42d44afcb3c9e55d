#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/backend/server/server.h"
#include "heatsink/base/time.h"
#include "heatsink/config/config.h"
#include "heatsink/net/address.h"
#include "heatsink/net/loop.h"
#include "heatsink/resp/reply.h"
#include "heatsink/routing/cluster/cluster_view.h"

namespace heatsink::routing {

// Keeps up with a cluster's shape. It asks one node after another, so no one node's silence or
// outdated view lasts, and goes back to the seeds when none of them answers.
class ClusterWatch {
 public:
  // `on_news` is called when view() or obstacle() may have changed, never from within a reply.
  ClusterWatch(net::Loop& loop, const config::Config& config, std::function<void()> on_news);

  // Throws Error, and changes nothing, if the seeds may be another cluster's.
  void configure(const config::Config& config);
  // Asks again at once, because something suggests that the view is out of date.
  void hurry() { next_question_ = Time(); }

  const ClusterView& view() const { return view_; }
  // Why there is no view.
  const std::string& obstacle() const { return obstacle_; }

 private:
  using Servers = backend::Servers;

  void set_servers(Servers& servers, const std::vector<net::Address>& addresses,
                   std::string_view kind);
  void tick();
  void ask(backend::Server& server);
  void on_answer(const backend::Server& server, std::string_view slots, const resp::Reply& nodes);
  void take_news();

  net::Loop& loop_;
  std::function<void()> on_news_;
  config::Config config_;
  ClusterView view_;
  std::optional<ClusterView> next_view_;
  std::string obstacle_;
  bool trusts_only_seeds_ = true;
  size_t turn_ = 0;
  size_t questions_without_view_ = 0;
  size_t seeds_silent_ = 0;  // How many of the seeds that were asked at the start gave no answer.
  size_t older_views_ = 0;   // How many answers in a row were older than the view.
  Time next_question_;
  net::Event timer_;
  net::Event news_;
  // Connections to the seeds, separate from the shards' servers. Declared last: their destructors
  // fail the requests in flight, whose callbacks use the other members.
  Servers seeds_;
  Servers nodes_;
};

}  // namespace heatsink::routing
