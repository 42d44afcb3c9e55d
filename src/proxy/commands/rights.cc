#include "heatsink/proxy/commands/rights.h"

#include <string>
#include <unordered_map>
#include <vector>

#include "heatsink/base/text.h"
#include "heatsink/proxy/commands/transaction.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/owned_request.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::proxy {
namespace {

using Words = std::vector<std::string_view>;

// A command with no trial is one that every user may run, one that does nothing, or one that is
// passed on to Redis as the user.
const std::unordered_map<std::string_view, Words>& trials() {
  static const auto all = [] {
    const Words list{"CLIENT", "LIST", "ID", "9223372036854775807"};
    const Words kill{"CLIENT", "KILL", "ADDR", "nowhere"};
    std::unordered_map<std::string_view, Words> table{
        {"ping", {"PING"}},
        {"echo", {"ECHO", ""}},
        {"select", {"SELECT"}},
        {"multi", {"MULTI"}},
        // If Redis refused MULTI alone, the commands behind it would run outside the transaction.
        {"exec", {"MULTI"}},
        {"discard", {"DISCARD"}},
        {"unwatch", {"UNWATCH"}},
        {"wait", {"WAIT", "0", "0"}},
        {"waitaof", {"WAITAOF", "0", "0", "0"}},
        {"client|id", {"CLIENT", "ID"}},
        {"client|getname", {"CLIENT", "GETNAME"}},
        {"client|setname", {"CLIENT", "SETNAME", ""}},
        {"client|setinfo", {"CLIENT", "SETINFO", "LIB-NAME", ""}},
        {"client|reply", {"CLIENT", "REPLY", "ON"}},
        {"client|no-evict", {"CLIENT", "NO-EVICT", "OFF"}},
        {"client|no-touch", {"CLIENT", "NO-TOUCH", "OFF"}},
        {"client|info", {"CLIENT", "INFO"}},
        {"client|list", list},
        {"client|kill", kill},
        {"client|unblock", {"CLIENT", "UNBLOCK", "0"}},
        {"client|tracking", {"CLIENT", "TRACKING", "OFF"}},
        {"client|caching", {"CLIENT", "CACHING", "YES"}},
        {"client|getredir", {"CLIENT", "GETREDIR"}},
        {"client|trackinginfo", {"CLIENT", "TRACKINGINFO"}},
        // These show and touch what all users are doing.
        {"hotkeys|get", list},
        {"hotkeys|evict", kill}};
    for (const char* name : {"hello",        "auth",        "reset",         "quit",
                             "host:",        "post",        "client|capa",   "cluster",
                             "asking",       "readonly",    "readwrite",     "sentinel",
                             "watch",        "subscribe",   "unsubscribe",   "psubscribe",
                             "punsubscribe", "ssubscribe",  "sunsubscribe",  "monitor",
                             "sync",         "script|kill", "function|kill", "function|stats"})
      table[name];
    return table;
  }();
  return all;
}

// Redis gives these errors only to a user whom its ACL has let through: they come from the server's
// state, or from the command itself.
bool proves_the_right(std::string_view error) {
  constexpr std::array kProofs{"-BUSY ",
                               "-LOADING ",
                               "-MASTERDOWN ",
                               "-MISCONF ",
                               "-ERR DISCARD without",
                               "-ERR EXEC without",
                               "-ERR CLIENT CACHING ",
                               "-ERR WAIT",
                               "-ERR DB index",
                               "-ERR SELECT is not allowed",
                               "-ERR invalid DB index",
                               "-ERR value is "};
  return std::ranges::any_of(kProofs,
                             [error](std::string_view start) { return error.starts_with(start); });
}

// What keeps the command from running: an error reply, or nothing.
std::string refusal_in(const resp::Reply& reply, std::string_view command) {
  constexpr std::string_view kExecRefused = "-EXECABORT Transaction discarded because of: ";
  const std::string_view first =
      reply.queuing_error != nullptr ? reply.queuing_error->view() : reply.bytes;
  if (first.starts_with(kExecRefused))
    return command == "multi" ? "" : concat({"-", first.substr(kExecRefused.size())});
  // These commands show no data, and an error would change what the client's next commands mean.
  // Nothing of a transaction runs until EXEC's own trial has passed.
  if (reply.unanswered && (command == "multi" || command == "discard" || command == "client|reply"))
    return "";
  if (!resp::is_error(first) || (!reply.unanswered && proves_the_right(first))) return "";
  if (reply.unanswered || first.starts_with("-NOPERM") || first.starts_with("-NOAUTH") ||
      first.starts_with("-WRONGPASS"))
    return std::string(first);
  // Today's libraries all send this command, Redis 7.0 has no right for it, and it only labels
  // their connection.
  if (command == "client|setinfo" && to_lower(first).starts_with("-err unknown subcommand"))
    return "";
  const std::string_view line = resp::first_line(first);
  return resp::error(concat(
      {"NOPERM heatsink cannot tell whether this user may run '", command,
       "', as the backend answers its test with: ", line.substr(0, line.find(", with args"))}));
}

// SELECT itself is tried, on the connection for logins, whose database doesn't matter.
void try_select(backend::Server& server, const std::shared_ptr<const resp::Login>& login,
                const std::string& db, backend::Completion done, bool is_stand_in = false) {
  server.logins().add(
      concat(
          {resp::command({"AUTH", login->user, login->password}), resp::command({"SELECT", db})}),
      1,
      [&server, login, db, is_stand_in, done = std::move(done)](const resp::Reply& reply) mutable {
        const auto other =
            reply.queuing_error != nullptr && !is_stand_in ? server.stand_in_for(login) : nullptr;
        other ? try_select(server, other, db, std::move(done), true)
              : std::move(done).answer(reply);
      });
}

routing::Inquiries::Ask trial_of_select(const resp::Lane& lane, std::string_view db) {
  return [login = lane.login(), db = std::string(db)](const routing::Shard& shard,
                                                      backend::Completion done) {
    try_select(shard.primary(), login, db, std::move(done));
  };
}

routing::Inquiries::Ask trial_of(const Words& words, const resp::Lane& lane) {
  // Whichever of the two Redis refuses, the connection is in no transaction afterwards.
  const bool is_pair = words[0] == "MULTI";
  const std::string request =
      concat({resp::OwnedRequest(words).get().bytes, is_pair ? resp::command({"EXEC"}) : ""});
  return [request, is_pair, lane](const routing::Shard& shard, backend::Completion done) {
    backend::Server& server = shard.primary();
    server
        .connection(server.is_stuck_in_script() ? lane.with_db(0).on(resp::Track::kAside)
                                                : lane.on(resp::Track::kReads))
        .send(std::move(done), is_pair ? 1 : 0)
        .append(request);
  };
}

}  // namespace

bool Rights::knows(std::string_view command) { return trials().contains(command); }

Rights::Grant Rights::grant_for(const Client& client, const command::Spec& spec,
                                command::Args args) {
  const int64_t db = spec.name == "select" ? parse_integer(args[1]).value_or(-1) : 0;
  return {client.lane().login()->number, spec.number, db};
}

bool Rights::needs_trial(const Client& client, const command::Spec& spec,
                         command::Args args) const {
  if (!client.lane().login() || trials().at(spec.name).empty()) return false;
  const auto grant = granted_until_.find(grant_for(client, spec, args));
  return grant == granted_until_.end() || grant->second <= loop_.now();
}

void Rights::try_out(Client& client, const command::Spec& spec, command::Args args,
                     Client::AfterAnswer then) {
  const std::string_view name = spec.name;
  const bool is_loose_exec = name == "exec" && client.features().find<Transaction>() == nullptr;
  routing::Inquiries::Ask trial =
      name == "select" ? trial_of_select(client.lane(), args[1])
                       : trial_of(is_loose_exec ? Words{"EXEC"} : trials().at(name), client.lane());
  backend::Completion done = client.defer_until_answered(
      [name, then = std::move(then)](Client& asker, const resp::Request& again,
                                     const resp::Reply& verdict) {
        if (name != "select" || verdict.bytes == resp::kOk || verdict.bytes.starts_with("-NOPERM"))
          return then(asker, again, verdict);
        asker.quit();
        asker.answer(verdict);
      });
  using enum routing::Inquiries::Rounds;
  inquiries_.ask(
      std::move(trial), name == "select" ? kOne : kTwo,
      [this, name, is_loose_exec, grant = grant_for(client, spec, args),
       done = std::move(done)](const resp::Reply& reply) mutable {
        const std::string refusal = refusal_in(reply, name);
        if (refusal.empty() && !reply.unanswered && !is_loose_exec)
          granted_until_[grant] = loop_.now() + Millis(config_.expire_ms);
        std::move(done).answer({refusal.empty() ? resp::kOk : std::string_view(refusal)});
      });
}

void Rights::tick() {
  std::erase_if(granted_until_, [this](const auto& grant) { return grant.second <= loop_.now(); });
}

}  // namespace heatsink::proxy
