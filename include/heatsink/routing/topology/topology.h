#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "heatsink/backend/connection/connection.h"
#include "heatsink/backend/connection/observer.h"
#include "heatsink/backend/connection/target.h"
#include "heatsink/backend/server/server.h"
#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/config/config.h"
#include "heatsink/net/loop.h"
#include "heatsink/resp/lane.h"
#include "heatsink/routing/topology/parcel.h"
#include "heatsink/routing/topology/place.h"
#include "heatsink/routing/topology/replica_pool.h"
#include "heatsink/routing/topology/script_cache.h"
#include "heatsink/routing/topology/shard.h"

// The servers in use, which of them each key lives on, and the one way to send them a request. The
// conf file's `mode` picks the implementation: FixedTopology, SentinelTopology or ClusterTopology.
// A key never moves because its shard is down, since that would bring old values back.
namespace heatsink::routing {

class Topology {
 public:
  enum class Change : uint8_t {
    kNewConnections,  // Every shard keeps its keys.
    kNewShards,       // Shards have come or gone. Servers redirect for moved keys.
    kKeysMoved,       // Keys are placed anew, and no server knows that.
  };

  class Observer : public backend::Observer {
   public:
    virtual void on_servers_changed(Change change) = 0;
    // The keys with this group_of() are on another shard now. It may be called from within a reply.
    virtual void on_keys_moved(size_t group) = 0;
  };

  struct Traits {
    // A server may turn a request away, which is then sent to another, perhaps after later ones.
    bool redirects = false;
    // A message that is published on one shard is heard on all, unless it is for a shard channel.
    bool relays_messages = false;
  };

  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;
  virtual ~Topology() = default;

  // Throws Error, and changes nothing, if keys would move and allow_rehash isn't set.
  virtual void reconfigure(const config::Config& config) = 0;
  // Closes what is no longer needed. Not to be called from a reply.
  void sweep(bool anything_is_cached, Time last_client_input);
  // Replaces each server that has_moved(), once the reply in hand has been dealt with.
  void replace_moved_soon() { replace_moved_.trigger(); }
  // Fails all that is in flight. Call it while the observer is still whole.
  virtual void shut_down();
  bool is_shut_down() const { return is_shut_down_; }

  const Traits& traits() const { return traits_; }
  // False while the first answer from the cluster or the sentinels is awaited. Requests must wait.
  bool is_located() const { return located_; }
  // Whether any command can go to one server as it is.
  bool is_one_server() const { return is_one_server_; }

  std::span<const Shard> shards() const { return shards_; }
  bool has(const backend::Server& server) const;
  // The shard's position in shards(). The shard must exist.
  size_t position_of(ShardId id) const { return positions_[static_cast<size_t>(id) % kIdPlaces]; }
  // Returns null if the shard has gone.
  const Shard* find_shard(ShardId id) const {
    const size_t position = position_of(id);
    return position < shards_.size() && shards_[position].id() == id ? &shards_[position] : nullptr;
  }
  Replica* find_replica(ShardId id) const { return replicas_.find(id); }
  // The first shard that isn't known to be down.
  const Shard& first_healthy() const;
  // The command for a fence within a transaction, which every shard must allow.
  backend::EchoBy echo_by(const resp::Lane& lane) const {
    return lane.login() ? backend::EchoBy::kHello : first_healthy().primary().echo_by();
  }
  const Shard& shard_at(Place place) const {
    const ShardId* id = std::get_if<ShardId>(&place);
    return id != nullptr ? shards_[position_of(*id)] : owner_of(std::get<Slot>(place));
  }
  const Shard& shard_of(std::string_view key, int db) const { return shard_at(place_of(key, db)); }

  // The calls below say where keys are.
  Place place_of(std::string_view key, int db) const {
    return is_one_server() ? shards_.front().id() : find_place(key, db);
  }
  virtual Place place_of_channel(std::string_view channel) const = 0;
  // The place of every key that begins with `prefix`, if they are sure to share one.
  virtual std::optional<Place> place_of_prefix(std::string_view prefix, int db) const = 0;
  // For commands that need one steady shard but name no key.
  virtual ShardId home_of(int /*db*/) const { return shards_.front().id(); }
  // Whether every key has the same place in both databases.
  virtual bool treats_alike(int /*db*/, int /*other_db*/) const { return true; }
  std::string_view tag_of(std::string_view key) const {
    return routing::tag_of(key, config_.hash_tag);
  }
  // Up to `most` keys that begin with `prefix` and that the shard will take, each in another place.
  virtual std::vector<std::string> names_on(const Shard& /*shard*/, std::string_view prefix,
                                            size_t /*most*/) const {
    return {std::string(prefix)};
  }

  // With `links`, the request takes those in place of the lane's shared connections.
  void send(Place place, const command::Call& call, const resp::Lane& lane, Links* links,
            backend::Completion done) {
    if (std::holds_alternative<Slot>(place) || links != nullptr ||
        call.spec().has(command::kRunsCode)) [[unlikely]]
      return send_as_parcel(place, call, lane, links, std::move(done));
    send_as_it_is(shard_at(place), call, lane, std::move(done));
  }
  // Sends a call that runs no script, where servers don't redirect.
  static void send_as_it_is(const Shard& shard, const command::Call& call, const resp::Lane& lane,
                            backend::Completion&& done) {
    send_as_it_is(shard.primary().connection(lane), call, std::move(done));
  }
  static void send_as_it_is(backend::Connection& connection, const command::Call& call,
                            backend::Completion&& done) {
    net::OutputQueue& out = connection.send(std::move(done));
    const std::string_view bytes = call.request().bytes;
    bytes.size() < net::OutputQueue::kSmallestShared ? out.append(bytes)
                                                     : append_shared(out, call.request());
  }
  // Sends such a call where servers do redirect. It must name one key, in a slot that `owner` has.
  // `kept` is a copy of its bytes, which lasts until `done` is answered.
  virtual void send_to_slot(Slot slot, const Shard& /*owner*/, const command::Call& call,
                            std::string_view /*kept*/, const resp::Lane& lane,
                            backend::Completion&& done) {
    send_as_parcel(slot, call, lane, nullptr, std::move(done));
  }
  virtual void send(Parcel parcel, const resp::Lane& lane, Links* links, backend::Completion done);
  static backend::Connection& connection(const Shard& shard, const resp::Lane& lane, Links* links) {
    return links != nullptr ? links->connection(shard) : shard.primary().connection(lane);
  }
  ScriptCache& scripts() { return scripts_; }

  // The rest matters only where servers redirect.
  // The keys that move between shards together have one group.
  virtual std::optional<size_t> group_of(std::string_view /*key*/) const { return std::nullopt; }
  // A shard channel that moves with the group.
  virtual std::string channel_of(size_t /*group*/) const { return {}; }
  // Grows each time that the place's keys move to another shard.
  virtual uint64_t moves_of(Place /*place*/) const { return 0; }
  // Whether a server may turn the call away and yet run the next call on the same keys.
  virtual bool can_be_overtaken(const command::Call& /*call*/) const { return false; }
  // Whether the shard has taken writes for keys that it doesn't own yet.
  virtual bool has_imported_writes(const Shard& /*shard*/) const { return false; }
  // For a request that can't be sent again: `done` gets TRYAGAIN in place of a redirect.
  virtual backend::Completion hide_redirect(backend::Completion done) { return done; }
  virtual uint64_t redirects_followed() const { return 0; }

 protected:
  Topology(net::Loop& loop, config::Config config, Traits traits, Observer& observer);

  // Makes the shards those that targets() names. Returns whether any server has come or gone.
  bool adopt_servers();
  // Makes the shards' replicas those that replicas_of() names. adopt_servers() does this too.
  void adopt_replicas();
  // Counts the times that adopt_servers() has returned true.
  uint64_t generation() const { return generation_; }
  void preload_scripts(const Parcel& parcel, backend::Connection& connection);
  static void transmit(const Parcel& parcel, backend::Connection& connection, Links* links,
                       backend::Completion done);

  net::Loop& loop_;
  Observer& observer_;
  config::Config config_;
  bool located_ = false;
  backend::Servers retired_;  // Kept until they have answered what is in flight.

 private:
  // One for each shard, in order.
  virtual std::vector<backend::Target> targets() const = 0;
  virtual std::vector<net::Address> replicas_of(const Shard& shard) const = 0;

  virtual Place find_place(std::string_view key, int db) const = 0;
  virtual const Shard& owner_of(Slot /*slot*/) const { return shards_.front(); }
  [[gnu::noinline]] static void append_shared(net::OutputQueue& out, const resp::Request& request) {
    out.append(request.keep());
  }
  void send_as_parcel(Place place, const command::Call& call, const resp::Lane& lane, Links* links,
                      backend::Completion done);

  void renew_shards();

  // No two shards in use have ids with the same remainder by this, so one look-up finds a shard.
  static constexpr size_t kIdPlaces = 32768;

  Traits traits_;
  uint64_t generation_ = 0;
  bool is_one_server_ = false;
  bool is_shut_down_ = false;
  ScriptCache scripts_;
  net::Event replace_moved_;
  std::vector<Shard> shards_;
  std::array<uint16_t, kIdPlaces> positions_{};
  uint32_t next_id_ = 0;
  backend::Servers servers_;
  ReplicaPool replicas_{loop_};
};

}  // namespace heatsink::routing
