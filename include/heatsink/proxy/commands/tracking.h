#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "heatsink/backend/completion.h"
#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/failure.h"
#include "heatsink/backend/connection/listener.h"
#include "heatsink/backend/server/loan.h"
#include "heatsink/base/time.h"
#include "heatsink/hot/hot_cache.h"
#include "heatsink/proxy/client/client.h"
#include "heatsink/proxy/client/clients.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

// CLIENT TRACKING. The client keeps private connections to every shard with tracking on, so Redis
// itself decides what to invalidate, in every mode. Its reads therefore pass our cache by.
// If one of those connections is lost the client is closed, which tells it to empty its own cache.
class Tracking final : public Feature, private backend::Listener {
 public:
  struct Options {
    bool broadcast = false;
    bool opt_in = false;
    bool opt_out = false;
    bool no_loop = false;
    int64_t redirect = 0;
    std::set<std::string> prefixes;
  };

  Tracking(Client& client, const Clients& clients, hot::HotCache& cache)
      : Feature(kSeesEveryCommand | kKeepsPrivateLinks | kTracksKeys),
        client_(client),
        clients_(clients),
        cache_(cache) {}

  // Redis redirects only to its own clients, so each shard gets a connection that stands in for the
  // target: an inbox.
  void open_inboxes(const routing::Topology& topology, backend::Completion done);
  // The client id of the shard's inbox, or 0 if that isn't open.
  int64_t inbox_id(const routing::Shard& shard) const;
  void on_enabled(const Options& options);
  // The tracking options. Empty until every shard has accepted them.
  const std::optional<Options>& options() const { return options_; }
  bool redirect_is_broken() const { return redirect_broken_; }

  // CLIENT CACHING is about the next command, whose shards aren't known yet.
  void mark_next_command() { marked_ = true; }
  bool next_command_is_marked() const { return marked_; }
  void give_up();

 private:
  void before_request(backend::Connection& link) override;
  void after_command() override;
  void on_push(std::string_view message) override;
  // ASKING and CLIENT CACHING cancel each other, so a read that is redirected may go untracked.
  void on_redirect() override { invalidate_all(); }
  void on_keys_moved() override { invalidate_all(); }
  void on_servers_changed(routing::Topology::Change change) override;
  void on_link_lost(bool had_requests) override;

  // For the inboxes.
  bool intercept(std::string_view message) override;
  void on_lost(const backend::Failure& /*failure*/, bool had_requests) override {
    on_link_lost(had_requests);
  }
  Time last_active() const override { return client_.last_active(); }

  void drop_from_our_cache(std::string_view message);
  // Some change may go unreported, so the client is told to forget all that it has read.
  void invalidate_all();
  void redirect(std::string_view keys);

  Client& client_;
  const Clients& clients_;
  hot::HotCache& cache_;
  std::optional<Options> options_;
  std::vector<backend::Loan> inboxes_;
  bool marked_ = false;
  bool link_lost_ = false;
  bool redirect_broken_ = false;
};

}  // namespace heatsink::proxy
