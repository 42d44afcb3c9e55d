#include "heatsink/proxy/commands/tracking.h"

#include "heatsink/base/reserved.h"
#include "heatsink/command/spec.h"
#include "heatsink/proxy/commands/subscriptions.h"
#include "heatsink/proxy/commands/transaction.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/invalidation.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/request.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/merges.h"

namespace heatsink::proxy {
namespace {

constexpr std::string_view kAllKeys = "_\r\n";

// A client that tracks by prefix would hear of WAIT's mark. Returns nothing if that was all.
std::string without_marks(std::string_view message) {
  if (message.find(kWaitMark) == std::string_view::npos) return std::string(message);
  std::vector<std::string_view> keys;
  resp::for_each_invalidated(message, [&](std::optional<std::string_view> key) {
    if (key && !key->starts_with(kWaitMark)) keys.push_back(*key);
  });
  resp::Writer out;
  out.append(resp::kInvalidation).array(keys.size());
  for (const std::string_view key : keys) out.bulk(key);
  return std::string(keys.empty() ? "" : out.view());
}

}  // namespace

void Tracking::open_inboxes(const routing::Topology& topology, backend::Completion done) {
  routing::Gather replies(std::move(done), routing::first_reply);
  for (size_t i = 0; i < topology.shards().size(); ++i) {
    if (i == inboxes_.size())
      inboxes_.emplace_back(topology.shards()[i].primary(), resp::Lane(0, resp::Protocol::kResp3),
                            static_cast<Listener&>(*this));
    inboxes_[i]->send(replies.part()).append(resp::command({"CLIENT", "ID"}));
  }
}

int64_t Tracking::inbox_id(const routing::Shard& shard) const {
  for (const backend::Loan& inbox : inboxes_) {
    if (&inbox.server() == &shard.primary()) return inbox->id_on_server();
  }
  return 0;
}

void Tracking::on_enabled(const Options& options) {
  std::set<std::string> prefixes =
      options_ ? std::move(options_->prefixes) : std::set<std::string>();
  options_ = options;
  if (options.broadcast && options.prefixes.empty()) prefixes.emplace();
  options_->prefixes.merge(prefixes);
  redirect_broken_ = false;
  if (link_lost_) give_up();
}

void Tracking::before_request(backend::Connection& link) {
  if (!marked_) return;
  link.send(backend::ignore_reply())
      .append(resp::command({"CLIENT", "CACHING", options_->opt_in ? "YES" : "NO"}));
}

void Tracking::after_command() {
  if (client_.features().find<Transaction>() != nullptr) return;
  const command::Spec* spec = client_.last_command();
  marked_ = marked_ && spec != nullptr && spec->name.starts_with("client|");
}

void Tracking::on_push(std::string_view message) {
  drop_from_our_cache(message);
  const std::string shown = client_.lane().is_resp3() ? without_marks(message) : "";
  if (shown.empty()) return;
  // An invalidation must not pass the reply that it is about, which may be held for a slower shard.
  client_.push(shown,
               client_.has_one_source() ? Client::Order::kNow : Client::Order::kAfterReplies);
}

// The client will read these keys again, perhaps on a connection that uses our cache.
void Tracking::drop_from_our_cache(std::string_view message) {
  resp::for_each_invalidated(message, [this](std::optional<std::string_view> key) {
    if (key) {
      cache_.purge(*key);
    } else {
      cache_.purge_all();
    }
  });
}

void Tracking::on_servers_changed(routing::Topology::Change change) {
  if (change != routing::Topology::Change::kNewConnections) give_up();
}

bool Tracking::intercept(std::string_view message) {
  if (message.starts_with(resp::kInvalidation)) {
    drop_from_our_cache(message);
    if (const std::string shown = without_marks(message); !shown.empty())
      redirect(std::string_view(shown).substr(resp::kInvalidation.size()));
  }
  return message.front() == '>';
}

void Tracking::redirect(std::string_view keys) {
  if (!options_ || options_->redirect == 0) return;
  Client* target = clients_.find(options_->redirect);
  resp::Writer out(resp::Protocol::kResp3);
  if (target == nullptr) {
    redirect_broken_ = true;
    if (!client_.lane().is_resp3()) return;
    client_.push(out.push(2).bulk("tracking-redir-broken").integer(options_->redirect).view(),
                 Client::Order::kNow);
  } else if (target->lane().is_resp3()) {
    target->push(out.append(resp::kInvalidation).append(keys).view(),
                 target == &client_ ? Client::Order::kAfterReplies : Client::Order::kNow);
  } else if (const auto* subscriptions = target->features().find<Subscriptions>();
             subscriptions != nullptr && !subscriptions->empty()) {
    out.array(3)
        .bulk("message")
        .bulk("__redis__:invalidate")
        .append(keys == kAllKeys ? "$-1\r\n" : keys);
    target->push(out.view(), Client::Order::kNow);
  }
}

void Tracking::invalidate_all() {
  if (options_ && options_->redirect == 0 && client_.lane().is_resp3()) {
    client_.push(resp::kAllInvalidated, Client::Order::kAfterReplies);
  }
  redirect(kAllKeys);
}

// While tracking is only being turned on, that command's own error says enough.
void Tracking::on_link_lost(bool /*had_requests*/) {
  link_lost_ = true;
  if (options_) give_up();
}

void Tracking::give_up() {
  redirect(kAllKeys);
  client_.kill();
}

}  // namespace heatsink::proxy
