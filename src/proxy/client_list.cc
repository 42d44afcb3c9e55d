#include "heatsink/proxy/client_list.h"

#include <sstream>

#include "heatsink/base/text.h"
#include "heatsink/net/socket.h"
#include "heatsink/proxy/subscriptions.h"
#include "heatsink/proxy/tracking.h"
#include "heatsink/proxy/transaction.h"

namespace heatsink::proxy {
namespace {

int64_t seconds_since(Client& client, Time then) {
  return std::chrono::floor<Seconds>(client.context().loop.now() - then).count();
}

std::string flags_of(const Session& session) {
  std::string flags = concat({session.feed ? "O" : "", session.subscriptions ? "P" : "",
                              session.transaction ? "x" : "", session.blocked ? "b" : "",
                              session.tracking ? "t" : ""});
  return flags.empty() ? "N" : flags;
}

// The conditions of CLIENT KILL and CLIENT LIST; a client must meet them all.
class Filter {
 public:
  // Returns an error's text, or nothing.
  std::string add(std::string_view name, std::string_view value) {
    if (is_option(name, "type")) return add_type(value);
    if (is_option(name, "id") || is_option(name, "maxage")) {
      const int64_t number = parse_integer(value).value_or(0);
      (is_option(name, "id") ? id_ : min_age_) = number;
      if (number > 0) return {};
      return concat(
          {"ERR ", is_option(name, "id") ? "client-id" : "maxage", " should be greater than 0"});
    }
    if (is_option(name, "user")) {
      return value == "default" ? "" : concat({"ERR No such user '", up_to_nul(value), "'"});
    }
    if (is_option(name, "addr")) {
      address_ = value;
    } else if (is_option(name, "laddr")) {
      local_address_ = value;
    } else if (is_option(name, "skipme") && (is_option(value, "yes") || is_option(value, "no"))) {
      skips_asker = is_option(value, "yes");
    } else {
      return "ERR syntax error";
    }
    return {};
  }

  bool passes(Client& client) const {
    const int fd = client.stream().fd();
    return !client.is_killed() && (id_ == 0 || client.id() == static_cast<uint64_t>(id_)) &&
           (type_.empty() || type_ == (client.session().subscriptions ? "pubsub" : "normal")) &&
           seconds_since(client, client.history().connected) >= min_age_ &&
           (!address_ || net::peer_name(fd) == *address_) &&
           (!local_address_ || net::local_name(fd) == *local_address_);
  }

  bool skips_asker = true;

 private:
  std::string add_type(std::string_view value) {
    for (const std::string_view type : {"normal", "pubsub", "master", "replica", "slave"}) {
      if (!is_option(value, type)) continue;
      type_ = type;
      return {};
    }
    return concat({"ERR Unknown client type '", up_to_nul(value), "'"});
  }

  int64_t id_ = 0;
  int64_t min_age_ = 0;
  std::string_view type_;
  std::optional<std::string_view> address_;
  std::optional<std::string_view> local_address_;
};

void list_by_id(Client& client, command::Args ids, resp::Writer& out) {
  std::string lines;
  for (const std::string_view text : ids) {
    const std::optional<int64_t> id = parse_integer(text);
    if (!id) {
      out.error("ERR Invalid client ID");
      return;
    }
    if (Client* other = client.context().find_client(*id)) lines += describe_client(*other);
  }
  out.text(lines);
}

}  // namespace

std::string describe_client(Client& client) {
  const Session& session = client.session();
  const History& history = client.history();
  const net::Stream& stream = client.stream();
  const Names names = session.names ? *session.names : Names();
  const auto subscribed = [&](Subscriptions::Kind kind) {
    return session.subscriptions ? session.subscriptions->count(kind) : 0;
  };
  const size_t queued_bytes = session.transaction ? session.transaction->bytes : 0;
  const size_t unread = client.replies().unread_bytes();
  std::ostringstream line;
  line << "id=" << client.id() << " addr=" << net::peer_name(stream.fd())
       << " laddr=" << net::local_name(stream.fd()) << " fd=" << stream.fd()
       << " name=" << names.client << " age=" << seconds_since(client, history.connected)
       << " idle=" << seconds_since(client, history.last_input) << " flags=" << flags_of(session)
       << " db=" << session.lane.db << " sub=" << subscribed(Subscriptions::kChannel)
       << " psub=" << subscribed(Subscriptions::kPattern)
       << " ssub=" << subscribed(Subscriptions::kShardChannel)
       << " multi=" << (session.transaction ? std::ssize(session.transaction->commands) : -1)
       << " qbuf=" << stream.input_size() << " qbuf-free=0 argv-mem=0 multi-mem=" << queued_bytes
       << " rbs=0 rbp=0 obl=0 oll=0 omem=" << unread
       << " tot-mem=" << sizeof(Client) + stream.input_size() + queued_bytes + unread
       << " events=" << (stream.blocked() ? "rw" : "r")
       << " cmd=" << (history.last_command != nullptr ? history.last_command->name : "NULL")
       << " user=default redir=" << redirect_of(session)
       << " resp=" << (session.lane.protocol == resp::Protocol::kResp3 ? 3 : 2)
       << " lib-name=" << names.library << " lib-ver=" << names.library_version << '\n';
  return line.str();
}

void client_list(Client& client, command::Args args, resp::Writer& out) {
  if (args.size() > 3 && is_option(args[2], "id")) return list_by_id(client, args.subspan(3), out);
  Filter filter;
  std::string error = args.size() == 2 ? "" : "ERR syntax error";
  if (args.size() == 4 && is_option(args[2], "type")) error = filter.add(args[2], args[3]);
  if (!error.empty()) {
    out.error(error);
    return;
  }
  std::string lines;
  for (const auto& [id, other] : client.context().clients) {
    if (filter.passes(*other)) lines += describe_client(*other);
  }
  out.text(lines);
}

void client_kill(Client& client, command::Args args, resp::Writer& out) {
  Filter filter;
  std::string error;
  const bool by_address_alone = args.size() == 3;
  if (by_address_alone) {
    filter.add("addr", args[2]);
    filter.skips_asker = false;
  }
  for (size_t i = 2; !by_address_alone && i < args.size() && error.empty(); i += 2) {
    error = i + 1 < args.size() ? filter.add(args[i], args[i + 1]) : "ERR syntax error";
  }
  if (!error.empty()) {
    out.error(error);
    return;
  }
  int64_t killed = 0;
  for (const auto& [id, other] : client.context().clients) {
    const bool is_asker = other.get() == &client;
    if ((is_asker && filter.skips_asker) || !filter.passes(*other)) continue;
    ++killed;
    is_asker ? other->quit() : other->kill();
  }
  if (by_address_alone) {
    out.append(killed > 0 ? resp::kOk : "-ERR No such client\r\n");
  } else {
    out.integer(killed);
  }
}

}  // namespace heatsink::proxy
