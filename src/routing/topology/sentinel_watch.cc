

#include "heatsink/routing/topology/sentinel_watch.h"

#include <glog/logging.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "heatsink/backend/completion.h"
#include "heatsink/backend/connection/observer.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/request.h"
#include "heatsink/resp/tree.h"

namespace heatsink::routing {
namespace {

constexpr Millis kSentinelPeriod{500};
// By then the majority has made the other master a replica of theirs.
constexpr Seconds kOutvotedFor{10};

}  // namespace

SentinelWatch::Sentinel::Sentinel(SentinelWatch& owner, const backend::Target& target)
    : watch(owner), server(owner.loop_, target, backend::no_observer()) {
  server.control(resp::Protocol::kResp3).set_listener(this);
}

void SentinelWatch::Sentinel::ask() {
  if (!std::exchange(subscribed, true)) {
    // The first event comes from the sentinel in charge, well before the second.
    for (const char* event : {"+promoted-slave", "+switch-master"}) {
      server.control(resp::Protocol::kResp3)
          .send(backend::ignore_reply())
          .append(resp::command({"SUBSCRIBE", event}));
    }
  }
  if (server.control().in_flight() > 3 * watch.masters_.size()) return;
  for (const auto& [name, master] : watch.masters_) ask_about(name);
}

// SENTINEL MASTER has the epoch, but keeps the old address until every replica has followed. Asked
// second, the address is at least as new as the epoch.
void SentinelWatch::Sentinel::ask_about(const std::string& name) {
  const auto epoch = std::make_shared<int64_t>();
  const auto on_epoch = [epoch](const resp::Reply& reply) {
    *epoch = parse_integer(resp::Tree(reply.bytes).root().field("config-epoch").text()).value_or(0);
  };
  const auto on_address = [this, name, epoch](const resp::Reply& reply) {
    const resp::Tree tree(reply.bytes);
    if (const auto address = net::Address::of(tree.root().at(0).text(), tree.root().at(1).text())) {
      said[name] = {*address, *epoch};
    } else {
      said[name] = {.obstacle = concat({"no sentinel has its address; ", server.description(), ": ",
                                        resp::is_error(reply.bytes)
                                            ? printable(resp::first_line(reply.bytes), 256)
                                            : "no master has this name"})};
    }
    watch.answered_.trigger();
  };
  server.control().send(on_epoch).append(resp::command({"SENTINEL", "MASTER", name}));
  server.control()
      .send(on_address)
      .append(resp::command({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", name}));
  if (!watch.wants_replicas_) return;
  const auto on_replicas = [this, name](const resp::Reply& reply) {
    if (resp::is_error(reply.bytes)) return;
    const resp::Tree tree(reply.bytes);
    std::vector<net::Address>& all = said_of_replicas[name] = {};
    for (size_t i = 0; i < tree.root().size(); ++i) {
      const auto replica = tree.root().at(i);
      if (const auto address =
              net::Address::of(replica.field("ip").text(), replica.field("port").text()))
        all.push_back(*address);
    }
    watch.answered_.trigger();
  };
  server.control().send(on_replicas).append(resp::command({"SENTINEL", "REPLICAS", name}));
}

bool SentinelWatch::Sentinel::intercept(std::string_view message) {
  if (!message.starts_with(">3\r\n$7\r\nmessage\r\n")) return false;
  watch.announced_.trigger();
  return true;
}

SentinelWatch::SentinelWatch(net::Loop& loop, const config::Config& config,
                             std::function<void(bool)> on_news)
    : loop_(loop),
      on_news_(std::move(on_news)),
      timer_(loop,
             [this] {
               decide(true);
               ask_all();
             }),
      announced_(loop, [this] { ask_all(); }),
      answered_(loop, [this] { decide(false); }) {
  configure(config);
}

void SentinelWatch::configure(const config::Config& config) {
  std::map<std::string, Master> masters;
  for (const config::Backend& backend : config.backends)
    masters[backend.name] = masters_[backend.name];
  masters_ = std::move(masters);
  wants_replicas_ = config.reads_from_replicas();
  sentinels_.clear();
  for (const net::Address& address : config.sentinels) {
    backend::Target target(config, "", address);
    target.kind = "sentinel";
    target.user = config.sentinel_user;
    target.password = config.sentinel_password;
    sentinels_.emplace_back(*this, target);
  }
  ask_all();
  timer_.start_every(kSentinelPeriod);
}

bool SentinelWatch::has_answers() const {
  return std::ranges::none_of(masters_, [](const auto& entry) {
    return entry.second.address.empty() && entry.second.obstacle.empty();
  });
}

void SentinelWatch::ask_all() {
  for (Sentinel& sentinel : sentinels_) sentinel.ask();
}

void SentinelWatch::decide(bool without_the_silent) {
  bool changed = false;
  bool replicas_changed = false;
  for (auto& [name, master] : masters_) {
    Master chosen = choose(name, master, without_the_silent);
    chosen.replicas = replicas_of(name, chosen.address);
    if (is_too_soon(name, master, chosen)) continue;
    LOG_IF(INFO, chosen.address != master.address)
        << "master " << name << " is at " << chosen.address.text;
    LOG_IF(WARNING, chosen.obstacle != master.obstacle && master.obstacle.empty())
        << "master " << name << " is unavailable: " << chosen.obstacle;
    changed |= chosen.address != master.address || chosen.obstacle != master.obstacle;
    replicas_changed |= chosen.replicas != master.replicas;
    master = chosen;
  }
  if (changed || replicas_changed) on_news_(changed);
}

// The replicas that any sentinel names, since each is checked before it is used.
std::vector<net::Address> SentinelWatch::replicas_of(const std::string& name,
                                                     const net::Address& master) const {
  std::vector<net::Address> all;
  for (const Sentinel& sentinel : sentinels_) {
    const auto said = sentinel.said_of_replicas.find(name);
    if (said == sentinel.said_of_replicas.end()) continue;
    for (const net::Address& address : said->second) {
      if (address != master && std::ranges::count(all, address) == 0) all.push_back(address);
    }
  }
  std::ranges::sort(all, {}, &net::Address::text);
  return all;
}

// A sentinel that is down may be the only one that knows of a failover so far.
bool SentinelWatch::is_too_soon(const std::string& name, const Master& current,
                                const Master& chosen) {
  const bool any_is_down = std::ranges::any_of(
      sentinels_, [](const Sentinel& sentinel) { return sentinel.server.is_down(); });
  if (chosen.epoch < current.epoch && any_is_down)
    return loop_.now() - outvoted_since_.try_emplace(name, loop_.now()).first->second <
           kOutvotedFor;
  outvoted_since_.erase(name);
  return false;
}

SentinelWatch::Master SentinelWatch::choose(const std::string& name, const Master& current,
                                            bool without_the_silent) const {
  std::vector<const Master*> answers;
  for (const Sentinel& sentinel : sentinels_) {
    if (const auto said = sentinel.said.find(name); said != sentinel.said.end())
      answers.push_back(&said->second);
  }
  if (answers.empty()) return current;
  const Master& best = *std::ranges::max(answers, {}, [&](const Master* answer) {
    return std::pair(answer->epoch, answer->address == current.address);
  });
  const bool all_answered = answers.size() == sentinels_.size();
  if (current.address.empty())
    return all_answered || (without_the_silent && !best.address.empty()) ? best : current;
  // Epochs start again when the sentinels are set up anew, and then all that are alive agree.
  const auto naming = [&](const net::Address& address) -> size_t {
    return std::ranges::count(answers, address, &Master::address);
  };
  const bool unanimous = all_answered && naming(best.address) + naming({}) == answers.size() &&
                         2 * naming(best.address) > answers.size();
  return !best.address.empty() && (best.epoch >= current.epoch || unanimous) ? best : current;
}

}  // namespace heatsink::routing
