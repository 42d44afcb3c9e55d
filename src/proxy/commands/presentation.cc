#include "heatsink/proxy/commands/presentation.h"

#include "heatsink/base/hash.h"
#include "heatsink/routing/one_node.h"

namespace heatsink::proxy {
namespace {

using Fields = std::vector<std::pair<const char*, std::string>>;

constexpr std::string_view kNoAddress =
    "ERR a Unix socket is no address to send a client to; set announce_address to a host and a "
    "port";

net::Address dialed_by(const Client& client) {
  std::string local = client.local_address();
  // An IPv4 client of an IPv6 socket.
  if (local.starts_with("[::ffff:") && local.find('.') != std::string::npos)
    local.erase(local.find(']'), 1).erase(0, 8);
  return net::Address::parse(local).value_or(net::Address());
}

net::Address address_at(const std::string& host, uint16_t port) {
  return net::Address::of(host, std::to_string(port)).value_or(net::Address());
}

// Forty hex digits. All instances behind one address give the same, so clients take them for one.
std::string id_of(const net::Address& address) {
  std::string id;
  for (uint64_t digit = 0; digit < 40; ++digit)
    id += "0123456789abcdef"[hash_bytes(address.text, digit) % 16];
  return id;
}

// What a sentinel says of any server that it watches, and then `more`.
void write_server(const std::string& name, const net::Address& at, const char* flag,
                  const Fields& more, resp::Writer& out) {
  Fields fields{{"name", name},
                {"ip", at.host},
                {"port", std::to_string(at.port)},
                {"runid", id_of(at)},
                {"flags", flag},
                {"link-pending-commands", "0"},
                {"link-refcount", "1"},
                {"last-ping-sent", "0"},
                {"last-ok-ping-reply", "0"},
                {"last-ping-reply", "0"},
                {"down-after-milliseconds", "30000"}};
  fields.insert(fields.end(), more.begin(), more.end());
  out.map(fields.size());
  for (const auto& [field, value] : fields) out.bulk(field).bulk(value);
}

// The master, replicas and sentinels that one client is told of. All of them are this heatsink.
class PresentedGroup {
 public:
  PresentedGroup(const config::Config& config, const Client& client)
      : name_(config.announce_name),
        master_(announced_address(config, client)),
        self_(address_at(master_.host, dialed_by(client).port)) {
    if (!config.replica_listen.empty())
      replicas_.push_back(address_at(master_.host, config.replica_listen.port));
    for (const net::Address& sentinel : config.sentinel_listen) {
      if (sentinel.port != self_.port)
        sentinels_.push_back(address_at(master_.host, sentinel.port));
    }
  }

  const net::Address& master() const { return master_; }
  std::string id() const { return id_of(self_); }
  size_t sentinel_count() const { return sentinels_.size() + 1; }

  void write_master(resp::Writer& out) const {
    write_server(name_, master_, "master",
                 {{"info-refresh", "0"},
                  {"role-reported", "master"},
                  {"role-reported-time", "0"},
                  {"config-epoch", "0"},
                  {"num-slaves", std::to_string(replicas_.size())},
                  {"num-other-sentinels", std::to_string(sentinels_.size())},
                  {"quorum", "1"},
                  {"failover-timeout", "180000"},
                  {"parallel-syncs", "1"}},
                 out);
  }

  void write_replicas(resp::Writer& out) const {
    out.array(replicas_.size());
    for (const net::Address& replica : replicas_) {
      write_server(replica.text, replica, "slave",
                   {{"info-refresh", "0"},
                    {"role-reported", "slave"},
                    {"role-reported-time", "0"},
                    {"master-link-down-time", "0"},
                    {"master-link-status", "ok"},
                    {"master-host", master_.host},
                    {"master-port", std::to_string(master_.port)},
                    {"slave-priority", "100"},
                    {"slave-repl-offset", "0"},
                    {"replica-announced", "1"}},
                   out);
    }
  }

  void write_other_sentinels(resp::Writer& out) const {
    out.array(sentinels_.size());
    for (const net::Address& other : sentinels_) {
      write_server(
          id_of(other), other, "sentinel",
          {{"last-hello-message", "0"}, {"voted-leader", "?"}, {"voted-leader-epoch", "0"}}, out);
    }
  }

 private:
  std::string name_;
  net::Address master_;
  net::Address self_;
  std::vector<net::Address> replicas_;
  std::vector<net::Address> sentinels_;
};

void replace_once(std::string& text, std::string_view from, std::string_view to) {
  if (const size_t at = text.find(from); at != std::string::npos) text.replace(at, from.size(), to);
}

}  // namespace

net::Address announced_address(const config::Config& config, const Client& client) {
  const config::Announced& set = config.announce_address;
  const net::Address dialed = dialed_by(client);
  const net::Address& main = config.listen.empty() ? config.tls_listen : config.listen;
  const uint16_t own_port =
      client.features().find<AtSidePort>() != nullptr ? main.port : dialed.port;
  return address_at(set.host.empty() ? dialed.host : set.host, set.port != 0 ? set.port : own_port);
}

void answer_as_cluster(const config::Config& config, Client& client, const command::Call& call,
                       resp::Writer& out) {
  const net::Address self = announced_address(config, client);
  if (self.port == 0) {
    out.error(kNoAddress);
  } else {
    routing::write_as_only_node(call.request().args, self, id_of(self), out);
  }
}

void answer_as_sentinel(const config::Config& config, Client& client, const command::Call& call,
                        resp::Writer& out) {
  const command::Args args = call.request().args;
  const auto is = [&](std::string_view name, size_t arg_count) {
    return is_option(args[1], name) && args.size() == arg_count;
  };
  const PresentedGroup group(config, client);
  const net::Address& master = group.master();
  const bool names_us = args.size() == 3 && args[2] == config.announce_name;
  const bool asks_for_replicas = is("replicas", 3) || is("slaves", 3);
  if (master.port == 0) {
    out.error(kNoAddress);
  } else if (is("get-master-addr-by-name", 3)) {
    names_us ? out.array(2).bulk(master.host).bulk(std::to_string(master.port)) : out.null_array();
  } else if (is("masters", 2)) {
    group.write_master(out.array(1));
  } else if (is("myid", 2)) {
    out.bulk(group.id());
  } else if (!asks_for_replicas && !is("sentinels", 3) && !is("master", 3) && !is("ckquorum", 3)) {
    out.error(
        "ERR heatsink answers only SENTINEL MASTERS and MYID, and GET-MASTER-ADDR-BY-NAME, MASTER, "
        "REPLICAS, SENTINELS and CKQUORUM with a name");
  } else if (!names_us) {
    out.error("ERR No such master with that name");
  } else if (asks_for_replicas) {
    group.write_replicas(out);
  } else if (is("sentinels", 3)) {
    group.write_other_sentinels(out);
  } else if (is("master", 3)) {
    group.write_master(out);
  } else {
    out.append(concat({"+OK ", std::to_string(group.sentinel_count()),
                       " usable Sentinels. Quorum and failover authorization can be reached\r\n"}));
  }
}

void present_info(const config::Config& config, std::string& text) {
  if (config.present_as != config::PresentAs::kCluster) return;
  replace_once(text, "\ncluster_enabled:0", "\ncluster_enabled:1");
  replace_once(text, "_mode:standalone", "_mode:cluster");
}

void present_info_as_replica(std::string& text) {
  replace_once(text, "\nrole:master", "\nrole:slave\r\nmaster_link_status:up");
}

}  // namespace heatsink::proxy
