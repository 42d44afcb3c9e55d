#include "heatsink/twemproxy/import.h"

#include <json/writer.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <span>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/config/checks.h"
#include "heatsink/config/load.h"
#include "heatsink/config/values.h"
#include "heatsink/twemproxy/probe.h"

namespace heatsink::twemproxy {
namespace {

constexpr std::array<std::string_view, 9> kCarriedOver{"listen",       "redis",      "hash",
                                                       "distribution", "hash_tag",   "redis_db",
                                                       "timeout",      "redis_auth", "reuseport"};

const std::map<std::string_view, std::string_view>& reasons_to_leave_out() {
  static const std::map<std::string_view, std::string_view> reasons{
      {"auto_eject_hosts",
       "heatsink never moves a key because its server is down, since old values would come back "
       "with the server"},
      {"server_failure_limit", "heatsink ejects no server"},
      {"server_retry_timeout",
       "heatsink ejects no server, and tries one that is down every second"},
      {"server_connections",
       "clients share one pipelined connection to each server, which keeps their requests in "
       "order"},
      {"client_connections", "twemproxy ignores it too; heatsink's own limit is maxclients"},
      {"preconnect", "heatsink connects to a server when it first needs it"},
      {"backlog", "heatsink always asks for a long one"},
      {"tcpkeepalive", "it is always on"}};
  return reasons;
}

std::string json_text(const std::string& text) {
  Json::StreamWriterBuilder builder;
  builder["emitUTF8"] = true;  // Otherwise bytes that aren't UTF-8 would be replaced.
  return Json::writeString(builder, text);
}

// In decimal, even with a leading zero.
std::optional<int64_t> whole_number(std::string_view text) {
  uint32_t number = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || stop != text.end() || number > INT32_MAX) return std::nullopt;
  return number;
}

[[noreturn]] void refuse_value(const Entry& entry, std::string_view expected) {
  entry.refuse(concat({"expected ", expected, ", not \"", printable(entry.value), "\""}));
}

int64_t number_in(const Entry* entry) {
  const std::optional<int64_t> number = entry == nullptr ? 0 : whole_number(entry->value);
  if (!number) refuse_value(*entry, "a whole number");
  return *number;
}

// twemproxy's default is the first choice.
std::string choice_in(const Entry* entry, std::span<const std::string_view> choices) {
  if (entry == nullptr) return std::string(choices.front());
  try {
    return std::string(choices[config::read_choice(entry->value, choices)]);
  } catch (const config::BadValue& bad) {
    entry->refuse(bad.what());
  }
}

bool is_on(const Entry* entry) {
  return choice_in(entry, std::array<std::string_view, 2>{"false", "true"}) == "true";
}

// Removes the last of these separators and what follows it, and returns the latter.
std::string_view take_last(std::string_view& text, std::string_view separators) {
  const size_t at = text.find_last_of(separators);
  if (at == std::string_view::npos) return {};
  const std::string_view last = text.substr(at + 1);
  text = text.substr(0, text.find_last_not_of(" \t", at - 1) + 1);
  return last;
}

// twemproxy writes an IPv6 address without brackets.
std::optional<net::Address> address_in(std::string_view text) {
  if (text.starts_with('/')) return net::Address::parse(text);
  const std::optional<int64_t> port = whole_number(take_last(text, ":"));
  return port ? net::Address::of(text, std::to_string(*port)) : std::nullopt;
}

config::Backend backend_in(const Entry& server) {
  std::string_view rest = server.value;
  const std::string_view name = take_last(rest, " \t");
  const std::optional<int64_t> weight = whole_number(take_last(rest, ":"));
  const std::optional<net::Address> address = address_in(rest);
  if (!weight || !address)
    refuse_value(server, R"("host:port:weight" or "/path:weight", and perhaps a name)");
  if (*weight < 1 || *weight > config::kMaxWeight) refuse_value(server, "a weight of 1 to 1000000");
  config::Backend backend{*address, std::string(name), *weight};
  // With no name, twemproxy places keys by its own spelling of the address.
  if (name.empty() && address->text != rest && backend.ring_name() != address->host)
    backend.name = rest;
  return backend;
}

class Importer {
 public:
  explicit Importer(const Pool& pool) : pool_(pool) {}

  Imported run() && {
    refuse_what_cannot_be_served();
    sort_out_settings();
    out_.conf = concat({"// heatsink's settings for the twemproxy pool \"", printable(pool_.name),
                        "\". Those that are left out have\n"
                        "// their defaults, which `heatsink --help` lists.\n{"});
    write_listeners();
    write_placement();
    write_servers();
    write_terms();
    out_.conf += "}\n";
    check_result();
    return std::move(out_);
  }

 private:
  [[noreturn]] void refuse_pool(std::string_view problem) const {
    throw Error(concat({pool_.place, ": the pool \"", printable(pool_.name), "\" ", problem}));
  }

  std::string password() const {
    const Entry* auth = pool_.find("redis_auth");
    return auth != nullptr ? auth->value : "";
  }

  void explain(std::string_view comment) { out_.conf += concat({"\n  // ", comment, "\n"}); }
  void set(std::string_view key, std::string_view json) {
    out_.conf += concat({"  \"", key, "\": ", json, ",\n"});
  }

  void refuse_what_cannot_be_served() const {
    if (!is_on(pool_.find("redis")))
      refuse_pool("is for memcached, as it lacks `redis: true`; heatsink speaks only to Redis");
    if (const Entry* entry = pool_.find("distribution"); entry && entry->value == "random") {
      refuse_pool(
          "has `distribution: random`, which gives a key no server of its own, so a read could "
          "miss the write before it; heatsink has only ketama and modula");
    }
  }

  void sort_out_settings() {
    for (const Entry& entry : pool_.settings) {
      if (std::ranges::count(kCarriedOver, entry.key) > 0) continue;
      const auto reason = reasons_to_leave_out().find(entry.key);
      if (reason == reasons_to_leave_out().end())
        entry.refuse(
            "twemproxy has no such setting; correct it, or remove it if no key depends on it");
      if (entry.key == "auto_eject_hosts" && !is_on(&entry)) continue;
      out_.notes.push_back(concat({"left out ", entry.key, ": ", reason->second}));
    }
  }

  void write_listeners() {
    const Entry* entry = pool_.find("listen");
    if (entry == nullptr) refuse_pool("has no `listen`");
    std::string_view text = entry->value;
    const std::string permissions(text.starts_with('/') ? take_last(text, " \t") : "");
    const std::optional<net::Address> address = address_in(text);
    if (!address) refuse_value(*entry, R"("host:port" or "/path")");
    explain("Where the pool's clients connect. Stop twemproxy first, or try another port.");
    set("listen", json_text(address->text));
    if (!permissions.empty()) set("unixsocketperm", json_text(permissions));
    if (is_on(pool_.find("reuseport")) && !address->is_unix()) set("reuse_port", "true");

    const net::Address http = config::Config().http_listen;
    explain("The live page and /metrics. Each heatsink on a host needs a port of its own.");
    set("http_listen",
        json_text(http.host + ':' + std::to_string(http.port + (address->port == http.port))));

    if (!password().empty()) {
      explain("redis_auth was both what clients give and what the servers ask for.");
      set("password", json_text(password()));
      set("backend_password", json_text(password()));
      out_.notes.emplace_back("the conf file holds the pool's password, so keep it private");
    } else if (!address->is_local()) {
      explain("Like the pool, this lets in anyone who can reach the port. A password is safer.");
      set("protected_mode", "false");
      out_.notes.push_back("turned protected_mode off: the pool listens on " + address->text +
                           " with no password");
    }
  }

  void write_placement() {
    const Entry* distribution = pool_.find("distribution");
    const Entry* tag = pool_.find("hash_tag");
    if (tag != nullptr && tag->value.size() != 2) refuse_value(*tag, "two characters");
    explain("These and the backends decide where each key is. Changing them moves keys.");
    set("hash", json_text(choice_in(pool_.find("hash"), config::kHashNames)));
    set("distribution", json_text(choice_in(distribution, config::kDistributionNames)));
    set("hash_tag", json_text(tag != nullptr ? tag->value : ""));
    set("redis_db", std::to_string(database_in_use()));
  }

  // twemproxy sends SELECT before AUTH, and goes on in database 0 when the server refuses that.
  int64_t database_in_use() {
    const int64_t asked = number_in(pool_.find("redis_db"));
    if (asked == 0 || password().empty()) return asked;
    std::vector<config::Backend> servers;
    std::ranges::transform(pool_.servers, std::back_inserter(servers), backend_in);
    const std::optional<bool> selects = selects_without_login(servers, asked);
    if (selects == true) return asked;
    out_.notes.push_back(concat({"set redis_db to 0, not ", std::to_string(asked),
                                 ": twemproxy 0.5.0 selects before it logs in, so on servers that "
                                 "need a password its keys are in database 0",
                                 selects ? ""
                                         : "; no server answered, so run the import where they can "
                                           "be reached, or check with INFO keyspace"}));
    return 0;
  }

  void write_servers() {
    if (pool_.servers.empty()) refuse_pool("has no `servers`");
    std::map<std::string, std::string> places;
    std::string list = "[\n";
    for (const Entry& server : pool_.servers) {
      const config::Backend backend = backend_in(server);
      if (const auto [first, is_new] = places.emplace(backend.ring_name(), server.place); !is_new)
        server.refuse(concat({"\"", printable(first->first), "\" is already at ", first->second}));
      list +=
          concat({"    {\"address\": ", json_text(backend.address.text),
                  ", \"weight\": ", std::to_string(backend.weight),
                  backend.name.empty() ? "" : ", \"name\": " + json_text(backend.name), "},\n"});
    }
    explain("Keys are placed by a server's name or, if it has none, by its address as written.");
    set("backends", list + "  ]");
  }

  void write_terms() {
    const int64_t asked = number_in(pool_.find("timeout"));
    const int64_t timeout =
        asked == 0 ? config::Config().timeout_ms : std::min(asked, config::kHourMs);
    if (timeout != asked) {
      out_.notes.push_back(concat({"set timeout_ms to ", std::to_string(timeout), ": ",
                                   asked == 0 ? "the pool waits for ever, which heatsink never does"
                                              : "that is its most"}));
    }
    explain("How long a server that owes replies may stay silent.");
    set("timeout_ms", std::to_string(timeout));
  }

  // What is printed must be a file that heatsink starts with.
  void check_result() const {
    try {
      config::Config config = config::settings_in(config::ConfFile("its conf file", out_.conf));
      if (const auto mistake = config::complete(config))
        throw Error(concat({mistake->key, ": ", mistake->problem}));
    } catch (const Error& error) {
      refuse_pool(concat({"can't be taken over: ", error.what()}));
    }
  }

  const Pool& pool_;
  Imported out_;
};

}  // namespace

Imported import_pool(const Pool& pool) { return Importer(pool).run(); }

}  // namespace heatsink::twemproxy
