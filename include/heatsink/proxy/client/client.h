#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "heatsink/backend/completion.h"
#include "heatsink/base/time.h"
#include "heatsink/command/call.h"
#include "heatsink/command/catalog.h"
#include "heatsink/command/plain_finder.h"
#include "heatsink/command/spec.h"
#include "heatsink/config/config.h"
#include "heatsink/hot/access.h"
#include "heatsink/hot/top_senders.h"
#include "heatsink/net/fd.h"
#include "heatsink/net/loop.h"
#include "heatsink/net/proxy_header.h"
#include "heatsink/net/stream.h"
#include "heatsink/net/tls.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/proxy/client/private_links.h"
#include "heatsink/proxy/client/quotas.h"
#include "heatsink/proxy/client/rebuilds.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/proxy/request/caller.h"
#include "heatsink/proxy/request/reply_queue.h"
#include "heatsink/report/snapshot.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/request.h"
#include "heatsink/resp/request_scanner.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::proxy {

class Client;

// Runs every request that isn't plainly for the data path. Dispatcher is the usual one.
class Commands {
 public:
  // For a client that is new or has been reset.
  virtual void greet(Client& /*client*/) {}
  // The request has at least one argument. It must be answered, awaited or deferred.
  virtual void run(Client& client, const resp::Request& request) = 0;

 protected:
  ~Commands() = default;
};

// What all clients work with. Clients owns it, and no command's handler can reach it.
struct ClientServices {
  net::Loop& loop;
  const config::Config& config;
  report::ProxyCounters& counters;
  const command::Catalog& catalog;
  const routing::Topology& topology;
  DataPath& data;
  std::function<void(Client&)> enforce_limits = {};
  std::function<void(Client&)> destroy = {};
  resp::ScanSpace scan_space = {};
  command::PlainFinder plain_finder{catalog};
  std::unique_ptr<Quotas> quotas = {};
  std::unique_ptr<Rebuilds> rebuilds = {};  // Null until a rule has had a miss_wait_ms.
  bool screens_requests = false;            // Whether quotas or rebuilds must see each request.
  // How many clients have each name, by its hash.
  std::array<uint32_t, 4096> namesakes = {};
  // The latest senders, by their ids, so that the connections of a pool share one.
  std::array<std::shared_ptr<const hot::Sender>, 256> senders = {};
  Time last_input = {};
  bool draining = false;
};

struct ClientNames {
  std::string client;
  std::string library;
  std::string library_version;
};

// One client's connection. It turns input into requests, as fast as the replies allow, and each
// request gets exactly one reply, in order. It has itself destroyed at the end of a turn.
class Client final : private net::Stream::Owner, public Caller {
 public:
  Client(ClientServices& services, Commands& commands, uint64_t id, net::Fd fd,
         const net::TlsContext& tls, std::unique_ptr<net::Relayed> relayed = nullptr);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Replying to the request in hand.
  void answer(const resp::Reply& reply) { replies_.answer(reply); }
  void answer(std::string_view reply) { replies_.answer({reply}); }
  backend::Completion await(const resp::Request& request) {
    return backend::Completion(
        replies_.add(*new PendingReply(take_ticket()), request.bytes.size()));
  }
  // The client gets what `edit` makes of the reply. See EditedReply.
  template <std::invocable<const resp::Reply&> Edit>
  backend::Completion await(Edit edit) {
    return backend::Completion(replies_.add(*new EditedReply(take_ticket(), std::move(edit)), 0));
  }
  // The client gets `reply` once the completion is answered, whatever that says.
  backend::Completion await_then_say(std::string_view reply) {
    return await([bytes = SharedBytes::copy_of(reply)](const auto& /*reply*/) { return bytes; });
  }
  void serve_data(const command::Call& call);

  // Call it for each request before it is run. See Quotas::Seat::admit().
  Quotas::Verdict ask_quotas(const command::Call& call, const std::set<int>& selected = {});
  // Makes the client count as a new sender. The request in hand is judged afresh.
  void forget_sender();
  // Whether a read whose reply Rebuilds holds can be run again, with all the requests behind it.
  bool can_read_again(const Request& read) const;
  void read_again(const Request& read);
  // A number that the connections of one worker share, as far as their names show that.
  uint64_t worker();

  // Like hold(), once the command in hand has run, though it may be deferred first.
  void hold_after_command() { holds_after_command_ = true; }

  // Puts the request in hand off until the client is woken or, if it isn't parked, until the loop's
  // next turn. The request is then given to `then`, and not dispatched again.
  using Continuation = std::function<void(Client&, const resp::Request&)>;
  void defer(Continuation then) { deferred_ = std::move(then); }
  // Defers the request until the completion has its answer, which `then` is given too.
  using AfterAnswer = std::function<void(Client&, const resp::Request&, const resp::Reply&)>;
  backend::Completion defer_until_answered(AfterAnswer then);

  // A message that no request asked for: at once, or after the replies that are owed.
  enum class Order : uint8_t { kNow, kAfterReplies };
  void push(std::string_view message, Order order);

  // What the client's commands have set up. reset() puts all of it back as it was.
  Features& features() { return features_; }
  const Features& features() const { return features_; }
  const ClientNames& names() const;
  ClientNames& edit_names();
  void set_name(std::string_view name);
  void log_in() { authenticated_ = true; }
  bool needs_auth() const { return !authenticated_ && must_log_in(); }
  std::string_view user() const {
    return lane_.login() ? std::string_view(lane_.login()->user) : "default";
  }
  // Nothing may be in flight on shared connections.
  void change_lane(const resp::Lane& lane);
  // From now on the client's commands take private connections, until it has been held and no
  // feature needs those. Nothing may be in flight, unless the client has them already.
  PrivateLinks& use_private_links();
  void reset();

  // Takes no further request, and closes once all are answered.
  void quit() { input_allowed_ = 0; }
  // Like quit(), but first takes the requests that have reached this host.
  void drain();
  // Closes at the end of this turn, whatever is owed.
  void kill();
  // Like kill(), and frees the memory of the client's replies at once.
  void evict();
  void on_servers_changed(routing::Topology::Change change);

  // Whether replies can no longer reach it. What it sent before it went is still carried out.
  bool is_gone() const { return gone_; }
  bool has_hung_up() const override { return input_ended_ || gone_; }
  // Whether the client has closed its socket, even if unread input lies before that.
  bool has_left() const;
  bool has_left_while_paced() const { return seat_ && seat_->is_abandoned(); }
  // Whether the client will send no more, so that nothing should block on its behalf.
  bool is_leaving() const { return has_hung_up() || services_.draining; }
  bool takes_input() const { return input_allowed_ > 0; }
  bool is_killed() const { return killed_; }
  bool is_blocked() const { return features_.any(Feature::kBlocks); }
  // Whether all replies come from one server, so that each can go out as soon as it arrives.
  bool has_one_source() const { return services_.topology.is_one_server() || is_blocked(); }

  const net::Stream& stream() const { return stream_; }
  // Its own address, and the one that it connected to, as its load balancer tells them if it has
  // one.
  std::string address() const;
  std::string local_address() const;
  net::Endpoint endpoint() const;
  // Whether it is on this host, as is any load balancer that it came through.
  bool is_local() const;
  const hot::Sender& sender() override;
  bool tracks_keys() const override { return features_.any(Feature::kTracksKeys); }
  Duration age() const { return services_.loop.now() - connected_; }
  Duration time_since_input() const { return services_.loop.now() - last_input_; }
  // As Redis's `timeout` sees it: a client that is blocked or subscribed is never idle.
  Time last_active() const;
  // Null if the last command was unknown.
  const command::Spec* last_command() const { return last_command_; }
  void set_last_command(const command::Spec* spec) { last_command_ = spec; }

 private:
  size_t on_input(std::string_view bytes) override;
  void on_input_end(int error) override;
  void on_flushed(int error) override;
  void on_replies_piling_up() override;
  void take_more_input() override;

  hot::Ticket take_ticket() { return services_.data.requests().take_ticket(); }

  bool must_log_in() const;
  bool can_take_request();
  void settle();
  void note_arrival();
  void look_through(std::string_view input, auto visit);
  void choose_track(std::string_view input);
  void attend_to(Request& request);
  void announce_ahead(Request& write);
  const command::PlainFinder::Found& find_plain(const resp::Request& request) const;
  bool take(const resp::Request& request, std::string_view& behind);
  bool take_screened(const command::Spec& spec, const resp::Request& request);
  bool awaits_read_that_may_wait() const {
    return rebuild_seat_ && rebuild_seat_->last_read >= oldest_unanswered();
  }
  void begin_call(const command::Spec& spec);
  bool take_any(const resp::Request& request);
  bool take_deep(const resp::Request& request);
  void end_command();
  void take_back(size_t count);
  void take_back_deep_reads_if_behind();
  void refuse_input();

  ClientServices& services_;
  Commands& commands_;
  resp::RequestScanner scanner_;
  Continuation deferred_;
  std::shared_ptr<PrivateLinks> private_links_;
  Features features_;
  std::unique_ptr<ClientNames> names_;
  std::unique_ptr<net::Relayed> relayed_;
  std::shared_ptr<const hot::Sender> sender_;  // Null until one of its requests is sampled.
  std::unique_ptr<Quotas::Seat> seat_;
  std::shared_ptr<Rebuilds::Seat> rebuild_seat_;
  const command::Spec* last_command_ = nullptr;
  Time connected_;
  Time last_input_;
  // How many more bytes of input a request may begin in. It can grow: an inline request that is
  // taken back returns in its longer, encoded form.
  int64_t input_allowed_ = INT64_MAX / 2;
  size_t unread_pushes_ = 0;  // In bytes, at most.
  // No reply's size is known beforehand, so a deep pipeline of reads can bring in far more than its
  // client takes. This many of its last requests are such reads. If replies pile up, those that are
  // still owed are given up, and the reads run again when there is room. The same goes for a read
  // whose miss may be held, and the reads behind it.
  size_t deep_reads_ = 0;
  // Deep reads that can no longer be run again, because something else was sent behind them.
  uint8_t kept_deep_reads_ = 0;
  uint32_t input_left_ = 0;  // Bytes that the last on_input() left unused, capped.
  bool holds_after_command_ = false;
  bool authenticated_ = false;
  bool stalled_ = false;          // Input is waiting for its turn.
  bool was_pushed_back_ = false;  // Reading has paused since the client last had all its replies.
  bool input_ended_ = false;
  bool gone_ = false;
  bool killed_ = false;
};

}  // namespace heatsink::proxy
