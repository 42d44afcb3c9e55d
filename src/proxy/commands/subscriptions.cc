#include "heatsink/proxy/commands/subscriptions.h"

#include <algorithm>
#include <utility>

#include "heatsink/base/reserved.h"
#include "heatsink/base/text.h"
#include "heatsink/base/time.h"
#include "heatsink/command/catalog.h"
#include "heatsink/command/spec.h"
#include "heatsink/net/output_queue.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/request.h"
#include "heatsink/resp/writer.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/fanout/merges.h"

namespace heatsink::proxy {
namespace {

constexpr Millis kRetryDelay{250};

// The command, which is also the first word of its confirmation.
std::string verb_for(Subscriptions::Kind kind, bool adding) {
  return concat({std::array{"", "p", "s"}[kind], adding ? "subscribe" : "unsubscribe"});
}

Subscriptions::Kind kind_of(const command::Spec& spec) {
  if (spec.name.starts_with('p')) return Subscriptions::kPattern;
  return spec.name.starts_with("ss") || spec.name.starts_with("sun") ? Subscriptions::kShardChannel
                                                                     : Subscriptions::kChannel;
}

// Notifications about keys and their fields are the only messages that a cluster's node keeps to
// itself. Their channels begin as "__keyspace@0__:" and "__subkeyspaceitem@0__:" do.
bool is_notification(std::string_view channel) {
  const std::string_view family =
      channel.substr(0, channel.find_first_not_of("_abcdefghijklmnopqrstuvwxyz"));
  return (family.starts_with("__key") || family.starts_with("__subkey")) &&
         channel.substr(family.size()).starts_with('@');
}

}  // namespace

// The links speak RESP3, which keeps messages apart from replies, whatever the client speaks.
Subscriptions::Link::Link(Subscriptions& owner, backend::Server& server)
    : loan(server, owner.lane_of_links(), *this), owner_(owner) {}

void Subscriptions::Link::send(std::string_view verb, std::span<const std::string> names,
                               backend::Completion done) {
  confirmations_due_.push_back(names.size());
  took_last_change = false;
  net::OutputQueue& out = loan->send(std::move(done));
  resp::append_header(out, '*', 1 + std::ssize(names));
  resp::append_bulk(out, verb);
  for (const std::string& name : names) resp::append_bulk(out, name);
}

bool Subscriptions::Link::intercept(std::string_view message) {
  std::string_view elements = message.front() == '>' ? resp::elements_of(message) : "";
  const std::string_view kind = elements.empty() ? "" : resp::text_in(resp::take_value(elements));
  if (!kind.empty() && !kind.ends_with("subscribe")) {
    if (!owner_.is_for_client(*this, kind, elements)) return true;
    // Messages behind this shard's confirmation must come after the client's confirmation, which
    // waits for the other shards.
    const bool past_change = owner_.change_ && confirmations_due_.empty();
    owner_.deliver(message, past_change ? Client::Order::kAfterReplies : Client::Order::kNow);
    return true;
  }
  if (confirmations_due_.empty()) {
    if (kind == "sunsubscribe") owner_.close_client();  // The channel has moved to another shard.
    return kind == "sunsubscribe";
  }
  if (message.front() == '>') {
    listening_ = true;
    if (kind.starts_with("ss") || kind.starts_with("sun"))
      has_shard_channels_ = !message.ends_with("\r\n:0\r\n");
    if (owner_.home_ == nullptr && kind != "ssubscribe" && kind != "sunsubscribe" &&
        !loan.server().target().is_vacant)
      owner_.home_ = this;
    if (--confirmations_due_.front() > 0) return true;
  } else if (confirmations_due_.size() > (owner_.change_ ? 1 : 0)) {
    owner_.close_client();  // The shard refused a subscription that the client was told it has.
  }
  confirmations_due_.pop_front();
  took_last_change = message.front() == '>' && confirmations_due_.empty();
  return false;
}

void Subscriptions::Link::on_lost(const backend::Failure& failure, bool had_requests) {
  // Redis's `timeout` closes a connection that has no subscription left. That loses nothing.
  if (!had_requests && !has_shard_channels_ &&
      owner_.count(kChannel) + owner_.count(kPattern) == 0) {
    listening_ = in_step = false;
    if (owner_.home_ == this) owner_.home_ = nullptr;
    return;
  }
  // Where messages can be published but not heard, trying again would lose them in silence.
  if (listening_ || failure.kind == backend::Failure::Kind::kOverLimit ||
      failure.kind == backend::Failure::Kind::kLoginRefused ||
      loan.server().has_shared_connection())
    owner_.close_client();
  confirmations_due_.clear();
  in_step = false;
  owner_.retry_.start_after(kRetryDelay);
}

Subscriptions::Subscriptions(Client& client, routing::Topology& topology)
    : Feature(kSeesEveryCommand | kListens),
      client_(client),
      topology_(topology),
      retry_(client.stream().loop(), [this] { repair(); }) {}

Subscriptions::~Subscriptions() {
  if (!empty() || change_) return;
  for (Link& link : links_) link.loan.give_back();
}

// For when the shards may hold subscriptions that the client doesn't know of.
void Subscriptions::close_client() {
  for (Link& link : links_) link.loan.spoil();
  client_.kill();
}

bool Subscriptions::is_for_client(const Link& link, std::string_view kind,
                                  std::string_view rest) const {
  if (kind == "smessage") return true;
  if (kind == "pmessage" && !rest.empty()) resp::take_value(rest);
  const std::string_view channel = rest.empty() ? "" : resp::text_in(resp::take_value(rest));
  if (channel.starts_with(kLeaseChannels)) return false;
  if (!is_notification(channel)) return !topology_.traits().relays_messages || &link == home_;
  // The key is in the channel's name, or else is the message.
  const std::string_view key = channel.starts_with("__keyspace@")
                                   ? channel.substr(channel.find(':') + 1)
                               : rest.empty() ? ""
                                              : resp::text_in(rest);
  return !key.starts_with(kWaitMark);
}

Subscriptions::Link& Subscriptions::link_to(const routing::Shard& shard) {
  backend::Server& server = shard.primary();
  const auto found = std::ranges::find_if(
      links_, [&](const Link& link) { return &link.loan.server() == &server; });
  Link& link = found != links_.end() ? *found : links_.emplace_back(*this, server);
  if (std::exchange(link.in_step, true)) return link;
  for (const Kind kind : {kChannel, kPattern, kShardChannel}) {
    if (kind == kShardChannel && topology_.traits().relays_messages) continue;
    const std::vector names(names_[kind].begin(), names_[kind].end());
    if (!names.empty()) link.send(verb_for(kind, true), names, backend::ignore_reply());
  }
  return link;
}

void Subscriptions::repair() {
  if (change_) return retry_.start_after(kRetryDelay);  // What to tell them isn't settled.
  // Every new replica is an empty master first. Nothing is missed when that goes.
  links_.remove_if([&](const Link& link) {
    const backend::Server& server = link.loan.server();
    return server.target().is_vacant && &link != home_ && !topology_.has(server) &&
           count(kShardChannel) == 0;
  });
  for (const routing::Shard& shard : topology_.shards()) link_to(shard);
}

void Subscriptions::change(const command::Call& call) {
  const Kind kind = kind_of(call.spec());
  const bool adding = !call.spec().name.ends_with("unsubscribe");
  const command::Args given = call.request().args.subspan(1);
  if (adding && kind != kPattern && std::ranges::any_of(given, [](std::string_view name) {
        return name.starts_with(kLeaseChannels);
      }))
    return client_.answer(kReservedChannel);
  Change wanted{kind, adding, {given.begin(), given.end()}};
  if (given.empty()) wanted.names.assign(names_[kind].begin(), names_[kind].end());
  if (!adding && names_[kind].empty()) return confirm(wanted);

  const std::vector<std::string>& names = change_.emplace(std::move(wanted)).names;
  backend::Completion done =
      client_.await([this](const resp::Reply& reply) { return finish_change(reply); });
  const std::string verb = verb_for(kind, adding);
  if (kind != kShardChannel || !topology_.traits().relays_messages) {
    routing::Gather replies(std::move(done), routing::first_reply, routing::Tolerate::kShardsDown);
    for (const routing::Shard& shard : topology_.shards())
      link_to(shard).send(verb, names, replies.part());
    return;
  }
  for (Link& link : links_) link.took_last_change = false;
  routing::Gather replies(std::move(done), routing::first_reply);
  for (const std::string& name : names) {
    link_to(topology_.shard_at(topology_.place_of_channel(name)))
        .send(verb, {&name, 1}, topology_.hide_redirect(replies.part()));
  }
}

// Each shard's confirmation has that shard's counts, so the client gets heatsink's own.
SharedBytes Subscriptions::finish_change(const resp::Reply& reply) {
  const Change change = *std::exchange(change_, std::nullopt);
  if (!resp::is_error(reply.bytes)) {
    confirm(change);
    return {};
  }
  // If the shards disagree, no reply would be true.
  if (std::ranges::any_of(links_, &Link::took_last_change)) close_client();
  return reply.keep();
}

void Subscriptions::confirm(const Change& change) {
  const Kind kind = change.kind;
  const bool adding = change.adding;
  const std::vector<std::string>& names = change.names;
  resp::Writer out(client_.lane().protocol());
  const std::string verb = verb_for(kind, adding);
  const auto total = [&] {
    return static_cast<int64_t>(kind == kShardChannel ? count(kind)
                                                      : count(kChannel) + count(kPattern));
  };
  if (names.empty()) out.push(3).bulk(verb).null().integer(total());
  for (const std::string& name : names) {
    if (adding) {
      names_[kind].insert(name);
    } else {
      names_[kind].erase(name);
    }
    out.push(3).bulk(verb).bulk(name).integer(total());
  }
  client_.push(out.view(), Client::Order::kNow);
}

void Subscriptions::deliver(std::string_view message, Client::Order order) {
  if (client_.lane().is_resp3()) return client_.push(message, order);
  client_.push(resp::Writer().append("*").append(message.substr(1)).view(), order);
}

void Subscriptions::leave(backend::Completion done) {
  routing::Gather replies(std::move(done), routing::first_reply);
  for (Link& link : links_) {
    link.loan.spoil();
    link.loan->send(replies.part()).append(resp::command({"QUIT"}));
  }
}

void change_subscriptions(routing::Topology& topology, Client& client, const command::Call& call) {
  client.features().start<Subscriptions>(client, topology).change(call);
}

}  // namespace heatsink::proxy
